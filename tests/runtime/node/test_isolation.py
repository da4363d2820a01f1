"""The backend contract: what a sandbox can't see."""

import os
import socket

import pytest

from tests.support import need

pytestmark = pytest.mark.asyncio(loop_scope="module")


async def test_there_is_no_network_but_its_own_loopback(box):
    interfaces = await box.sh("python3 -c 'import socket; print(*(n for _, n in socket.if_nameindex()))'")
    # A pod always gets one more. `cluster/test_network_policy.py` shows that it leads nowhere.
    assert interfaces == ("lo eth0" if box.spec["backend"] == "kubernetes" else "lo")
    with socket.create_server(("127.0.0.1", 0)) as host_server:
        port = host_server.getsockname()[1]
        result = await box.run(f"sudo bash -c 'echo > /dev/tcp/127.0.0.1/{port}'")
    assert b"Connection refused" in result.stderr


async def test_it_sees_nothing_of_the_host_or_of_another_sandbox(node, box):
    neighbour = await node.box(box.spec["backend"])
    await neighbour.sh("echo private | tee note /tmp/note /dev/shm/note; sleep 4321 &")
    assert await box.succeeds("! ls note && ! ls /tmp/note && ! ls /dev/shm/note && ! pgrep -x sleep")
    assert not await box.succeeds(f"sudo ls '{node.folder}'")
    seen = await box.sh("sudo cat /proc/1/environ /proc/self/environ /proc/self/mountinfo; ps axww; hostname")
    for secret in ("node-token", node.folder.parent.name, node.vault["key"], "pytest"):
        assert secret not in seen
    assert seen.endswith("sandbox")


async def test_root_inside_changes_neither_the_template_nor_the_guest(node, box):
    await box.sh("sudo sh -c 'echo mine > /etc/debian_version'")
    assert not await box.succeeds("sudo touch /.space/guest/x || sudo touch /.space/python/x")
    assert not await box.succeeds("sudo mount -o remount,rw /.space/guest")
    fresh = await node.box(box.spec["backend"])
    assert await fresh.sh("cat /etc/debian_version") != "mine"


async def test_on_the_hosts_kernel_root_inside_is_not_the_machines_root(node):
    need(node.backend("namespaces"), "the namespaces backend can't run here")
    box = await node.box("namespaces")
    assert await box.sh("grep -E '^(Seccomp|NoNewPrivs):' /proc/self/status | cut -f2") == "1\n2"
    assert b"not permitted" in (await box.run("sudo unshare --user true")).stderr
    refused = await box.run("python3 -c 'import socket; socket.socket(socket.AF_VSOCK)'")
    assert b"Address family not supported" in refused.stderr
    if os.geteuid() == 0:
        # The machine's own devices belong to an id that the sandbox does not have.
        assert await box.sh("stat -c %u /dev/null /etc") == "65534\n0"
