"""What is particular to a microVM."""

import asyncio
import json
import signal
import time
from pathlib import Path

import pytest

from space_runtime.node import processes
from space_runtime.wire import WireError
from tests.runtime.node.harness import until

pytestmark = [pytest.mark.asyncio(loop_scope="module"), pytest.mark.backends("microvm")]


def monitor_of(box):
    return json.loads((box.node.folder / "sessions" / box.name / "record.json").read_text())["sandbox"]["pid"]


async def test_it_has_its_own_kernel_and_its_monitor_is_confined(node, box):
    boot_id = "/proc/sys/kernel/random/boot_id"
    assert await box.sh(f"cat {boot_id}") != Path(boot_id).read_text().strip()
    devices = (await box.sh("cat /sys/bus/virtio/devices/*/device")).split()
    assert set(devices) == {"0x0002", "0x0003", "0x0005"}  # Disks, a serial port and a balloon.
    monitor = Path(f"/proc/{monitor_of(box)}")
    status = dict(
        row.split(":\t", 1) for row in (monitor / "status").read_text().splitlines() if ":\t" in row
    )
    assert "0" not in status["Uid"].split()
    assert (int(status["CapEff"], 16), status["NoNewPrivs"], status["Seccomp"]) == (0, "1", "2")
    assert [row.split(":")[0].strip() for row in (monitor / "net/dev").read_text().splitlines()[2:]] == ["lo"]
    assert not any((monitor / "root" / place).exists() for place in ("proc/1", "home", str(node.folder)[1:]))
    assert "unlimited" not in next(row for row in (monitor / "limits").open() if "file size" in row[:16])
    disk = f"{box.name}/kept/disk"
    backing = (path.read_text() for path in Path("/sys/block").glob("loop*/loop/backing_file"))
    assert not any(disk in name for name in backing)
    assert box.name not in Path(f"/proc/{node.process.pid}/mountinfo").read_text()


async def test_forks_get_the_time_and_randomness_of_their_own(node, box):
    draw = "until [ -e go ]; do :; done; head -c 16 /dev/urandom | od -An -x > drawn; date +%s >> drawn"
    await box.run(draw, background=True, id="draw")
    saved = await box.order("session.pause")
    await asyncio.sleep(3)
    draws = []
    for _ in range(2):
        fork, began = await node.box("microvm", saved["manifest"]), time.time()
        await fork.sh("touch go")
        await fork.items("command.follow", id="draw")
        *drawn, clock = (await fork.sh("cat drawn")).split()
        assert began - 2 <= int(clock) <= time.time() + 2
        draws.append(drawn)
    assert draws[0] != draws[1]


async def test_memory_is_given_up_for_other_limits_and_files_are_not(box):
    await box.sh("echo kept > file")
    saved = await box.order("session.pause")
    box.spec["limits"]["disk_mb"] = 2048
    assert "another disk limit" in (await box.restart_from(saved))["processes_lost"]
    assert await box.sh("cat file; df -BG --output=size / | tail -1 | xargs") == "kept\n2G"


@pytest.mark.parametrize("dies", ["the node", "both"])
async def test_writes_during_a_snapshot_outlast_a_crash(node, box, dies):
    kept = node.folder / "sessions" / box.name / "kept"
    for attempt in range(10):
        # More to store each time, until a write fits into the snapshot.
        await box.sh(f"head -c 20M /dev/urandom > /tmp/{attempt}; cp /tmp/{attempt} .; rm /tmp/{attempt}")
        snapshot = asyncio.gather(box.order("session.snapshot"), return_exceptions=True)
        await until(lambda: (kept / "above").stat().st_size or snapshot.done())  # noqa: B023
        await box.sh(f"echo during {attempt} > file; sync file .")
        node.process.send_signal(signal.SIGSTOP)
        if b"during %d" % attempt in (kept / "above").read_bytes():
            break
        node.process.send_signal(signal.SIGCONT)
        await snapshot
    else:
        pytest.fail("No write ever fell within a snapshot.")
    await node.signal(signal.SIGKILL)
    await snapshot
    if dies == "both":
        await processes.kill([monitor_of(box)])
    await node.start()
    await box.carry_on()
    assert await box.sh("cat file") == f"during {attempt}"
    assert (kept / "above").stat().st_size == 0
    saved = await box.order("session.pause")
    assert await box.restart_from(saved) == {"processes_lost": None, "warm": False}
    assert await box.sh("cat file") == f"during {attempt}"


async def test_a_guest_that_will_not_list_its_files_is_stopped_and_its_disk_is_read(node, box):
    await box.sh("echo safe > file; sync")
    # Without descriptors the guest still answers, and can open no folder.
    await box.sh("sudo prlimit --pid 1 --nofile=12:12")
    for _ in range(3):
        with pytest.raises(WireError, match="did not list its files"):
            await box.order("session.pause")
    status = await box.reaches("stopped")
    assert "would not let itself be saved" in status["reason"] and status["files_lost"]
    assert node.changes(None, (await box.order("session.pause"))["tree"]) == {"/home/user/file": "added"}


async def test_a_dead_machines_disk_waits_while_the_node_cannot_read_it(node, box):
    await box.sh("echo safe > file; sync")
    await node.signal(signal.SIGKILL)
    await processes.kill([monitor_of(box)])
    await node.start(SPACE_BACKENDS="namespaces")
    with pytest.raises(WireError, match="Its files wait on the node"):
        await box.order("session.pause")
    await node.signal(signal.SIGTERM)
    await node.start()
    assert node.changes(None, (await box.order("session.pause"))["tree"]) == {"/home/user/file": "added"}


async def test_a_paused_machine_stays_stopped_and_one_that_will_not_is_ended(box):
    for op in ("session.pause", "session.files", "session.pause"):
        await box.order(op)
        await until(lambda: processes.state(monitor_of(box)) == "T")
    monitor = monitor_of(box)
    await until(lambda: processes.send([monitor], signal.SIGCONT) or not processes.birth(monitor))
    assert "although the session was paused" in (await box.reaches("stopped"))["reason"]


async def test_it_emulates_only_when_asked(make_node, node, backend):
    emulated = any("emulated" in loss for loss in node.backend(backend)["losses"])
    assert node.backend(backend)["level"] == ("container" if emulated else "vm")
    unasked = await make_node(backend).start(SPACE_MICROVM_EMULATION="")
    try:
        assert (unasked.backend(backend) is None) == emulated
        assert (
            any("SPACE_MICROVM_EMULATION=1" in each["fix"] for each in unasked.hello["problems"]) == emulated
        )
    finally:
        await unasked.close()
