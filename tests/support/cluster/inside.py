"""PID 1 of the cluster's namespaces. When it ends, so does everything in them."""

import asyncio
import json
import os
import socket
import subprocess
import sys
import threading
import traceback
from contextlib import suppress
from pathlib import Path

from tests.support.cluster import components
from tests.support.cluster.access import Cluster
from tests.support.cluster.enforcer import Enforcer
from tests.support.cluster.host import KUBELETS_SYSCTLS


def run(*words):
    subprocess.run(words, check=True)


def make_mounts(folder, hierarchies):
    run("mount", "--make-rprivate", "/")
    run("mount", "-t", "proc", "proc", "/proc")
    run("mount", "-t", "sysfs", "sysfs", "/sys")
    for place in ("/run", "/sys/fs/cgroup"):
        run("mount", "-t", "tmpfs", "tmpfs", place)
    for place, kind, controllers in hierarchies:
        Path(place).mkdir(exist_ok=True)
        options = f"none,{controllers}" if controllers.startswith("name=") else controllers or "rw"
        run("mount", "-t", kind, "-o", options, kind, place)
    if (offered := Path("/sys/fs/cgroup/cgroup.controllers")).exists():
        (leaf := offered.with_name("components")).mkdir()
        (leaf / "cgroup.procs").write_text("0")
        wanted = " ".join(f"+{name}" for name in offered.read_text().split())
        offered.with_name("cgroup.subtree_control").write_text(wanted)
    for place in ("/var/lib", "/var/log"):
        (own := folder / Path(place).name).mkdir()
        run("mount", "--bind", own, place)
    for name, value in KUBELETS_SYSCTLS.items():
        (stand_in := Path("/run", name.replace("/", "."))).write_text(f"{value}\n")
        run("mount", "--bind", stand_in, f"/proc/sys/{name}")
    # Only among these mounts: they were cut off from the machine's above.
    run("mount", "--make-rshared", "/")


def make_network():
    socket.sethostname("localhost")
    run("ip", "link", "set", "lo", "up")
    run("ip", "link", "add", "own", "up", "type", "veth", "peer", "name", "nowhere")
    run("ip", "address", "add", f"{components.ADDRESS}/24", "dev", "own")
    Path("/proc/sys/net/bridge/bridge-nf-call-iptables").write_text("1")


async def pump(reader, writer):
    with suppress(OSError):
        while data := await reader.read(2**18):
            writer.write(data)
            await writer.drain()
    writer.close()


async def let_in(reader, writer):
    """From the machine's loopback to the same port of ours."""
    try:
        far_reader, far_writer = await asyncio.open_connection(*writer.get_extra_info("sockname"))
    except OSError:
        return writer.close()
    # An inherited socket doesn't say that it is TCP, so asyncio leaves Nagle's delay on.
    writer.get_extra_info("socket").setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    await asyncio.gather(pump(reader, far_writer), pump(far_reader, writer))


async def serve(folder, facts):
    doors = [await asyncio.start_server(let_in, sock=socket.socket(fileno=fd)) for fd in facts["doors"]]
    await asyncio.to_thread(components.start, folder, facts)
    (folder / "ready").touch()
    async with doors[0], doors[1]:
        await Enforcer(Cluster(folder), facts["debian"]).run()


def be_init(child):
    """Containers' shims are orphans, which someone has to reap."""
    threading.Thread(target=lambda: (os.read(0, 1), os._exit(0)), daemon=True).start()
    while os.wait()[0] != child:
        pass
    os._exit(1)


def main():
    folder = Path(sys.argv[1])
    facts = json.loads((folder / "facts.json").read_text())
    assert os.getpid() == 1, "This is only for namespaces of its own."
    make_mounts(folder, facts["hierarchies"])
    make_network()
    if child := os.fork():
        be_init(child)
    try:
        asyncio.run(serve(folder, facts))
    finally:
        traceback.print_exc()
        os._exit(1)


if __name__ == "__main__":
    main()
