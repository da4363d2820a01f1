"""The gateway beside mitmproxy, with one client and one TLS server on loopback. See docs/performance.md.

Run it from the checkout, in the test environment: `python -m benchmarks.gateway`.
"""

import asyncio
import json
import os
import socket
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from multiprocessing import Pipe, Process
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

from space_runtime.setup.cache import default_cache
from tests.runtime.gateway import harness
from tests.sandboxes.driving import Box
from tests.support import eventually, mocks, processes
from tests.support.portal import Portal

MITMPROXY = "mitmproxy==11.0.2"
ROUNDS = 5
MOST_GROWTH_MB = 50
CLIENT = Path(__file__).with_name("gateway_client.py")
_MEGABYTE = os.urandom(2**20)

Figures = dict[str, float]


def _answer(seen: mocks.Seen) -> tuple[int, dict[str, str], Any]:
    if seen.headers["Authorization"] != f"Bearer {harness.SECRET}":
        return 401, {}, b""
    megabytes = int(seen.target.strip("/"))
    return 200, {}, (_MEGABYTE for _ in range(megabytes)) if megabytes else b"{}"


def _on_this_machine(port: int, proxy: int, trusted: Path) -> Figures:
    command = [sys.executable, str(CLIENT), "localhost", str(port), str(proxy), "256"]
    env = {"SSL_CERT_FILE": str(trusted), "TOKEN": harness.PLACEHOLDER if proxy else harness.SECRET}
    return dict(json.loads(subprocess.check_output(command, env=env)))


def _serve_gateway(port: int, trusted: Path, tell: Connection) -> None:
    async def serve() -> None:
        session = await harness.Session(str(trusted)).start()
        session.configure(private="localhost")
        session.grant(f"localhost:{port}")
        tell.send((session.port, session.current.ca_certificate))
        await asyncio.Event().wait()

    asyncio.run(serve())


@contextmanager
def gateway(port: int, trusted: Path) -> Iterator[Callable[[], Figures]]:
    """With both ends of its stream to the guest, in a process of its own."""
    ours, theirs = Pipe()
    (process := Process(target=_serve_gateway, args=[port, trusted, theirs], daemon=True)).start()
    try:
        proxy, authority = ours.recv()
        (path := trusted.with_name("gateway.pem")).write_text(authority)
        yield partial(_on_this_machine, port, proxy, path)
    finally:
        process.kill()


@contextmanager
def mitmproxy(port: int, trusted: Path) -> Iterator[Callable[[], Figures]]:
    """It streams bodies and sets the header, but searches no reply."""
    home = default_cache() / "test-tools" / MITMPROXY
    if not (home / "bin/mitmdump").exists():
        subprocess.run([sys.executable, "-m", "venv", home], check=True)
        subprocess.run([home / "bin/pip", "install", "--quiet", MITMPROXY], check=True)
    with socket.create_server(("127.0.0.1", 0)) as spare:
        proxy = spare.getsockname()[1]
    settings = {
        "confdir": trusted.parent,
        "ssl_verify_upstream_trusted_ca": trusted,
        "stream_large_bodies": "64k",
    }
    command = [f"{home}/bin/mitmdump", "--quiet", "--listen-host", "127.0.0.1", "--listen-port", str(proxy)]
    command += [word for name, value in settings.items() for word in ("--set", f"{name}={value}")]
    with subprocess.Popen(
        [*command, "--modify-headers", f"|~q|Authorization|Bearer {harness.SECRET}"]
    ) as process:
        try:
            eventually(lambda: _listens(proxy))
            yield partial(_on_this_machine, port, proxy, trusted.with_name("mitmproxy-ca-cert.pem"))
        finally:
            process.kill()


def _listens(port: int) -> bool:
    with suppress(OSError), socket.create_connection(("127.0.0.1", port)):
        return True
    return False


def from_a_sandbox(server: mocks.Mock) -> tuple[Figures, float]:
    """Also returns how far the node's memory rose during a download of 1 GiB."""
    portal = Portal()
    try:
        fields = {"name": "key", "secret": harness.SECRET, "hosts": [server.place], "env": "TOKEN"}
        portal.start().api.post("/credentials", json=fields).raise_for_status()
        box = Box.create(portal, credentials=["key"], snapshot_interval=0)
        box.write("client.py", CLIENT.read_bytes())
        with processes.MemoryGrowth(portal.node_pid) as growth:
            printed = box.sh(f"python3 client.py {server.host} {server.port} ${{HTTPS_PROXY##*:}} 1024")
        return json.loads(printed), growth.mb
    finally:
        portal.close()


def main() -> int:
    with tempfile.TemporaryDirectory() as folder, mocks.Mock(_answer) as server:
        (trusted := Path(folder, "server.pem")).write_bytes(mocks.authority().cert_pem.bytes())
        with ExitStack() as stack:
            ways = {
                "direct": partial(_on_this_machine, server.port, 0, trusted),
                "gateway": stack.enter_context(gateway(server.port, trusted)),
                "mitmproxy": stack.enter_context(mitmproxy(server.port, trusted)),
            }
            rounds = [{name: measure() for name, measure in ways.items()} for _ in range(ROUNDS)]
        found = {
            way: {
                figure: statistics.median(each[way][figure] for each in rounds)
                for figure in ("ms", "mb_per_s")
            }
            for way in ways
        }
        found["gateway, from a sandbox"], growth = from_a_sandbox(server)

    added = {way: figures["ms"] - found["direct"]["ms"] for way, figures in found.items()}
    for way, figures in found.items():
        print(f"{way:<24} {added[way]:6.2f} ms added {figures['mb_per_s']:7.0f} MB/s")
    latency = added["gateway"] / added["mitmproxy"]
    throughput = found["gateway"]["mb_per_s"] / found["mitmproxy"]["mb_per_s"]
    print(f"Beside mitmproxy: {latency:.2f} times the added latency, {throughput:.2f} times the throughput.")
    print(f"A download of 1 GiB added {growth:.0f} MB to the node.")
    return 0 if latency < 1 < throughput and growth < MOST_GROWTH_MB else 1


if __name__ == "__main__":
    sys.exit(main())
