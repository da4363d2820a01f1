"""What the next node makes of whatever a crash left."""

import asyncio
import json
import random
import signal
from contextlib import suppress
from pathlib import Path

import pytest
import pytest_asyncio

from space_runtime.node import processes
from space_runtime.wire import WireError
from tests.runtime.node.harness import Box, on_the_node, until

pytestmark = pytest.mark.asyncio(loop_scope="module")


def sandbox_of(box):
    return json.loads((box.node.folder / "sessions" / box.name / "record.json").read_text())["sandbox"]


def keeper_of(node):
    return json.loads((node.folder / "keeper.json").read_text())["pid"]


def traces_of(node):
    """Processes that work in the node's folder or have it mounted, and loop devices on its files."""
    marker, found = f"{node.folder.parent}/", []
    for path in [*Path("/proc").glob("[0-9]*/cmdline"), *Path("/sys/block").glob("loop*/loop/backing_file")]:
        with suppress(OSError):
            if marker in path.read_text(errors="replace"):
                found.append(path)
    return found + [line for line in Path("/proc/self/mounts").read_text().splitlines() if marker in line]


@pytest_asyncio.fixture(loop_scope="module")
async def node(make_node, kind):
    node = await make_node(kind).start()
    yield node
    keeper = keeper_of(node)
    await node.close()
    assert not list((node.folder / "sessions").iterdir())
    await until(lambda: not traces_of(node) and processes.birth(keeper) is None)


@pytest.mark.parametrize("how", [signal.SIGKILL, signal.SIGTERM])
async def test_the_next_node_takes_over_running_and_frozen_sandboxes(node, backend, how):
    boxes = [await node.box(backend) for _ in range(2)]
    for box in boxes:
        await box.sh("echo before > file; sleep 999 &")
    for box in boxes[::2]:
        await box.order("session.pause")
    await node.signal(how)
    await node.start()
    assert [(await box.status())["state"] for box in boxes] == ["frozen", "running"]
    for box in boxes:
        await box.carry_on()
        await box.sh("pgrep -x sleep && echo after >> file")
        saved = await box.order("session.pause")
        assert saved["memory_error"] is None
        assert b"".join(node.files(saved["tree"]).read("/home/user/file")) == b"before\nafter\n"


def durably(backend):
    """A virtual machine has a page cache of its own, which ends with it."""
    return "sync" if backend == "microvm" else "true"


@on_the_node
async def test_after_a_reboot_the_files_are_still_there(node, backend):
    box = await node.box(backend)
    await box.sh(f"echo unsaved > file; {durably(backend)}")
    sandbox = sandbox_of(box)
    await node.signal(signal.SIGKILL)
    await processes.kill([keeper_of(node), sandbox["pid"]])
    await node.start()
    assert (await box.status())["state"] == "stopped"
    assert not any(Path(folder).exists() for folder in sandbox["cgroup"]["folders"].values())
    saved = await box.order("session.pause")
    assert node.changes(None, saved["tree"]) == {"/home/user/file": "added"}
    assert "stopped abruptly" in (await box.carry_on())["processes_lost"]
    assert await box.sh("cat file") == "unsaved"


@on_the_node
async def test_a_sandbox_that_dies_keeps_its_files(node, backend):
    box = await node.box(backend)
    with box.open(
        "command.start", id="job", command=f"echo unsaved > file; {durably(backend)}; echo written; sleep 999"
    ) as stream:
        await stream.reply()
        await stream.receive()
        await processes.kill([sandbox_of(box)["pid"]])
        with pytest.raises(WireError) as caught:
            await stream.receive()
    assert caught.value.code == "sandbox_died"
    assert "unexpectedly" in (await box.reaches("stopped"))["reason"]
    await box.restart_from(await box.order("session.pause"))
    assert await box.sh("cat file") == "unsaved"


async def test_a_kill_at_any_moment_of_an_order_loses_nothing(node, backend):
    dice = random.Random(7)
    box = await node.box(backend)
    await box.sh("echo kept > file")
    for _ in range(4):
        saved = await box.order("session.snapshot")
        bystander, newcomer = await node.box(backend, saved["manifest"]), Box(node, box.spec)
        await bystander.sh("echo unsaved > file; sleep 999 &")
        await box.order("session.pause")
        orders = [box.restart_from(saved), newcomer.carry_on(), bystander.order("session.snapshot")]
        cut_short = asyncio.gather(*orders, return_exceptions=True)
        await asyncio.sleep(dice.uniform(0.01, 0.6))
        await node.signal(signal.SIGKILL)
        await cut_short
        await node.start()
        await box.order("session.start", spec=box.spec, manifest=saved["manifest"])
        assert await box.sh("cat file") == "kept"
        assert await bystander.sh("pgrep -x sleep >/dev/null && cat file") == "unsaved"
        for other in (bystander, newcomer):
            await other.order("session.release")


async def test_a_session_that_cannot_be_opened_is_not_taken_for_gone(node):
    box = await node.box(node.hello["backends"][0]["name"])
    await box.sh("echo unsaved > file")
    await node.signal(signal.SIGKILL)
    record = node.folder / "sessions" / box.name / "record.json"
    whole = record.read_text()
    record.write_text("{")
    await node.start()
    for call in (node.channel.call("node.sessions", session=box.name), box.order("session.release")):
        with pytest.raises(WireError) as caught:
            await call
        assert caught.value.code == "node_away"
    record.write_text(whole)
    assert await box.sh("cat file") == "unsaved"
