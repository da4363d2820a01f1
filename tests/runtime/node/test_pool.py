import json
import os
import signal
import subprocess
from pathlib import Path

import pytest
import pytest_asyncio

from space_runtime.node import processes
from tests.runtime.node.harness import until
from tests.runtime.node.test_recovery import traces_of
from tests.support import need

pytestmark = pytest.mark.asyncio(loop_scope="module")

POOL = {"SPACE_WARM_POOL": "2", "SPACE_BACKENDS": "gvisor"}


@pytest_asyncio.fixture(loop_scope="module")
async def node(make_node):
    node = await make_node().start(**POOL)
    try:
        need(node.backend("gvisor"), f"gvisor can't run here: {node.hello['problems']}")
        yield node
    finally:
        await node.close()
    assert not list(node.folder.glob("*/sessions/*"))
    await until(lambda: not traces_of(node))


async def spares(node, count=2, **limits):
    """Once that many wait, stopped: the process of each, and its record."""

    def look():
        found = {}
        for path in node.folder.glob("pool/sessions/*/run/pid"):
            try:
                pid, record = int(path.read_text()), json.loads((path.parents[1] / "record.json").read_text())
            except (OSError, ValueError):
                return None
            if processes.state(pid) == "T" and limits.items() <= record["limits"].items():
                found[pid] = record
        return found if len(found) == count else None

    return await until(look)


def is_gone(pid, record):
    cgroups = record["sandbox"]["cgroup"]["folders"].values()
    return not processes.birth(pid) and not any(map(os.path.exists, cgroups))


async def test_each_spare_is_fresh_and_serves_one_session(node):
    first = await node.box("gvisor")
    assert first.started == {"processes_lost": None, "warm": False}
    await first.sh("touch mine /tmp/mine")
    waiting = await spares(node)
    boxes = [await node.box("gvisor", env={"WHO": str(number)}) for number in range(2)]
    assert [box.started["warm"] for box in boxes] == [True, True]
    assert {int((node.folder / f"sessions/{box.name}/run/pid").read_text()) for box in boxes} == {*waiting}
    for number, box in enumerate(boxes):
        assert (await box.status())["commands_finished"] == 0
        assert await box.items("command.list") == []
        assert await box.sh("echo $WHO $SPACE_SESSION_ID; ls -A /tmp") == f"{number} {box.name}"
        assert node.changes(None, (await box.order("session.files"))["tree"]) == {}
    chance = (
        "cat /proc/sys/kernel/random/boot_id; grep stack /proc/self/maps; head -c 16 /dev/urandom | base64"
    )
    seen = [line for box in boxes for line in (await box.sh(chance)).splitlines()]
    assert len(set(seen)) == 6

    box = boxes[0]
    await box.sh("echo kept > file; sleep 999 > /dev/null 2>&1 &")
    saved = await box.order("session.snapshot")
    assert node.changes(None, saved["tree"]) == {"/home/user/file": "added"}
    assert (await node.box("gvisor", manifest=saved["manifest"])).started["warm"] is False
    await node.signal(signal.SIGKILL)
    await node.start(**POOL)
    assert await box.sh("cat file; pgrep -c sleep") == "kept\n1"


async def test_a_spare_has_exactly_the_limits_of_its_session(node):
    facts = "ulimit -u; df -k --output=size /tmp /dev/shm /run" + " /" * (os.geteuid() == 0)
    await node.box("gvisor")
    old = await spares(node)
    limits = {"memory_mb": 300, "cpus": 0.5, "processes": 77, "disk_mb": 200}
    cold = await node.box("gvisor", **limits)
    await spares(node, 1, **limits)
    warm = await node.box("gvisor", **limits)
    assert (cold.started["warm"], warm.started["warm"]) == (False, True)
    assert await warm.sh(facts) == await cold.sh(facts)

    def controls(box):
        record = json.loads((node.folder / f"sessions/{box.name}/record.json").read_text())
        names = "memory.limit_in_bytes", "memory.max", "pids.max", "cpu.cfs_quota_us", "cpu.max"
        paths = (Path(at, name) for at in record["sandbox"]["cgroup"]["folders"].values() for name in names)
        return {path.name: path.read_text() for path in paths if path.exists()}

    assert controls(warm) == controls(cold)
    await spares(node, 2, **limits)
    assert all(is_gone(*spare) for spare in old.items())


async def test_a_spare_that_died_costs_only_a_cold_start(node):
    await node.box("gvisor")
    await processes.kill(list(dead := await spares(node)))
    box = await node.box("gvisor")
    assert (box.started["warm"], await box.sh("echo well")) == (False, "well")
    await spares(node)
    await until(lambda: all(is_gone(*spare) for spare in dead.items()))


@pytest.mark.parametrize("then", ["shutdown", "the next node", "--clear"])
async def test_no_spare_outlasts_its_node(node, then):
    await node.box("gvisor")
    waiting = await spares(node)
    await node.signal(signal.SIGTERM if then == "shutdown" else signal.SIGKILL)
    if then == "the next node":
        await node.start(**POOL)
    elif then == "--clear":
        subprocess.run([*node.command, "--kit", node.kit_file, "--clear"], env=os.environ | POOL, check=True)
    assert all(is_gone(*spare) for spare in waiting.items())
    assert not list(node.folder.glob("pool/sessions/*"))


async def test_a_bad_size_is_named(make_node):
    node = await make_node().start(SPACE_WARM_POOL="-1", SPACE_BACKENDS="namespaces")
    await node.close()
    assert any("SPACE_WARM_POOL is '-1'" in problem["what"] for problem in node.hello["problems"])
