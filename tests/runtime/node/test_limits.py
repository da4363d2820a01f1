"""The backend contract: limits, where the kernel enforces them and where the node has to."""

import json
import os
import signal

import pytest
import pytest_asyncio

from space_runtime.node import processes
from tests.runtime.node.harness import on_the_node, seen_from_outside
from tests.support import need

pytestmark = pytest.mark.asyncio(loop_scope="module")

# Each would go far beyond its limit, yet ends by itself.
MEMORY_HOG = """python3 -c '
import time
held = []
for _ in range(150):
    held.append(b"x" * 10_000_000); time.sleep(0.02)
time.sleep(60)'"""
DISK_HOG = """python3 -c '
import time
with open("big", "wb", 0) as file:
    for _ in range(1000):
        file.write(b"x" * 1_000_000); time.sleep(0.01)'"""
FORKER = """python3 -c '
import os, time
for count in range(400):
    try:
        if os.fork() == 0:
            os.execlp("sleep", "sleep", "60")
    except OSError:
        print(count, flush=True)
        raise'"""


@pytest_asyncio.fixture(loop_scope="module")
async def watcher(watching_node):
    yield watching_node
    await watching_node.release_all()


async def test_a_memory_hog_dies_alone(node, backend):
    await memory_hog_dies_alone(node, backend)


@seen_from_outside
async def test_a_memory_hog_dies_alone_where_it_is_only_watched(watcher, backend):
    await memory_hog_dies_alone(watcher, backend)


async def memory_hog_dies_alone(host, backend):
    box, neighbour = await host.box(backend, memory_mb=200), await host.box(backend)
    await box.sh("sleep 999 &")
    last = (await box.run(MEMORY_HOG)).last
    # gVisor reports 1 for a program whose host process was killed under it.
    assert (last["exit_code"], last["limit"]) in [(137, "memory"), (1, "memory")]
    assert "memory limit of 200 MB" in await box.notice("memory")
    bystander = (await box.run("pgrep -x sleep")).last
    assert (bystander["exit_code"], bystander["limit"]) == (0, None)
    assert await neighbour.sh("echo fine") == "fine"


async def test_a_full_disk_costs_only_that_session(node, backend):
    await full_disk_costs_only_that_session(node, backend)


@seen_from_outside
async def test_a_full_disk_costs_only_that_session_where_it_is_only_watched(watcher, backend):
    await full_disk_costs_only_that_session(watcher, backend)


async def full_disk_costs_only_that_session(host, backend):
    box, neighbour = await host.box(backend, disk_mb=64), await host.box(backend)
    last = (await box.run(DISK_HOG)).last
    assert (last["exit_code"] != 0, last["limit"]) == (True, "disk")
    assert "64 MB" in await box.notice("disk")
    assert int(await box.sh("stat -c %s big")) < 500_000_000
    await neighbour.sh("head -c 5000000 /dev/zero > fine")
    await box.restart_from(await box.order("session.pause"))
    await box.sh("rm big; head -c 5000000 /dev/zero > fine")


@pytest.mark.parametrize("sudo", ["", "sudo "])
async def test_runaway_forking_stops_at_the_limit(node, backend, sudo):
    box = await node.box(backend, processes=40)
    if node.backend(backend)["enforcement"]["processes"] == "watched":
        return await runaway_forking_is_ended_alone(box, sudo)
    result = await box.run(sudo + FORKER, id="forker")
    assert 30 < int(result.stdout) <= 40
    assert result.last["limit"] == "processes"
    assert "40 processes" in await box.notice("processes")
    assert await box.sh("echo still reachable") == "still reachable"
    await box.call("command.stop", id="forker")
    assert not await box.succeeds("pgrep -x sleep")


async def runaway_forking_is_ended_alone(box, sudo):
    await box.sh("tail -f /dev/null > /dev/null 2>&1 &")
    last = (await box.run(f"{sudo}{FORKER}; sleep 60")).last
    assert (last["exit_code"], last["limit"]) == (137, "processes")
    assert "40 processes" in await box.notice("processes")
    assert await box.succeeds("! pgrep -x sleep && pgrep -x tail")


async def test_a_timeout_ends_a_tree_that_keeps_forking(node, backend):
    # A limit that is only watched would end it before its time is up.
    is_enforced = node.backend(backend)["enforcement"]["processes"] == "enforced"
    box = await node.box(backend, processes=40 if is_enforced else 4096)
    grow = "grow() { [ $SECONDS -lt 60 ] || exit; grow | grow & sleep 60; }; grow 2>/dev/null; sleep 60"
    assert (await box.run(grow, timeout=3)).last["timed_out"]
    assert int(await box.sh("ps -e --no-headers | wc -l")) <= 4


async def test_tmp_is_bounded(node, backend):
    box = await node.box(backend, memory_mb=200)
    result = await box.run("head -c 150000000 /dev/zero > /tmp/big")
    assert result.last["limit"] == "disk"
    assert "100 MB in /tmp" in await box.notice("disk")


@on_the_node
async def test_a_session_that_is_held_to_its_cpu_limit_is_told(node, backend):
    need(node.backend(backend)["enforcement"]["cpu"] == "enforced", "this user can't make cgroups")
    box = await node.box(backend, cpus=0.1)
    await box.run("timeout 80 yes > /dev/null", background=True)
    assert "CPU limit of 0.1" in await box.notice("cpu")


@seen_from_outside
async def test_a_host_without_kernel_limits_says_so(watching_node, backend):
    need(os.geteuid() == 0, "only root can take cgroups away from the node")
    levels = watching_node.backend(backend)["enforcement"]
    assert (levels["memory"], levels["disk"], levels["cpu"]) == ("watched", "watched", "unenforced")


@seen_from_outside
async def test_short_bursts_beyond_a_watched_disk_limit_stop_the_sandbox(watching_node, backend):
    box = await watching_node.box(backend, disk_mb=16)
    await box.run("for n in $(seq 40); do fallocate -l 10M f$n; sleep 1; done", background=True)
    assert "disk limit" in (await box.reaches("stopped"))["reason"]
    saved = await box.order("session.pause")
    assert 2 <= len(watching_node.changes(None, saved["tree"])) < 20
    await box.order("session.release")


async def test_a_paused_sandbox_that_runs_anyway_is_stopped(node):
    need(node.backend("namespaces"), "the namespaces backend can't run here")
    box = await node.box("namespaces")
    await box.sh("timeout 80 yes > /dev/null &")
    await box.order("session.pause")
    record = json.loads((node.folder / "sessions" / box.name / "record.json").read_text())
    processes.send(processes.family(record["sandbox"]["pid"])[1:], signal.SIGCONT)
    assert "although the session was paused" in (await box.reaches("stopped"))["reason"]


async def test_a_disk_without_free_inodes_can_be_resumed(node):
    name = node.hello["backends"][-1]["name"]
    need(node.backend(name)["enforcement"]["disk"] == "enforced", "only root can mount a disk image")
    box = await node.box(name, disk_mb=16)
    assert (await box.run("for n in $(seq 9000); do : > f$n || exit; done")).last["limit"] == "disk"
    saved = await box.order("session.pause")
    for same_disk in (True, False):
        if not same_disk:
            await box.order("session.release")
        await box.restart_from(saved)
    await box.sh("rm f1*; touch fresh")
