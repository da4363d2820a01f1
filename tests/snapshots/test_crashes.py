"""`kill -9` of the portal, the node or a sandbox, in the middle of work."""

import os
import random
import signal
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from pathlib import Path

import httpx
import pytest

from tests.sandboxes.driving import Box, at, every, ok, on_node, refused, sql
from tests.support import eventually, processes


def _settled(portal):
    sessions = every(portal.api, "/sessions")
    present = {each["id"] for each in sessions if each["state"] == "running" or each["held"]}
    return all(each["state"] in ("running", "paused") for each in sessions) and on_node(portal) == present


def _assert_a_clean_stop(portal):
    assert portal.stop() == 0
    assert not portal.leftovers() and not on_node(portal)
    for pid in processes.all_pids():
        with suppress(OSError):
            assert str(portal.data_dir) not in Path(f"/proc/{pid}/mountinfo").read_text(errors="replace")
    assert "Traceback" not in portal.log


@contextmanager
def stopped(pid):
    os.kill(pid, signal.SIGSTOP)
    try:
        yield
    finally:
        os.kill(pid, signal.SIGKILL)


class Worker:
    """Does random work, and keeps what it was told is true. After a failed call several things may be."""

    def __init__(self, box, seed):
        self.box, self.random = box, random.Random(seed)
        box.write("value", b"0")
        self.possible = {b"0"}
        self.snapshots = {box.snapshot()["id"]: b"0"}
        self.steps = 0

    def work_until(self, event):
        while not event.is_set():
            with suppress(httpx.TransportError):
                self.step()

    def check(self):
        value = self.box.sh("cat value").encode()
        assert value in self.possible
        self.possible = {value}

    def _went_through(self, response):
        if not response.is_success:
            assert response.json()["error"]["code"] in ("interrupted", "node_away"), response.text
        return response.is_success

    def step(self):
        box, kind = self.box, self.random.choice(["write", "write", "snapshot", "pause", "rewind", "fork"])
        self.steps += 1
        if kind == "write":
            value = str(self.steps).encode()
            self.possible.add(value)
            if self._went_through(box.api.put(at(f"{box.url}/files", "value"), content=value)):
                self.possible = {value}
        elif kind == "rewind":
            point = self.random.choice(list(self.snapshots))
            self.possible.add(self.snapshots[point])
            if self._went_through(box.post("/rewind", snapshot=point)):
                self.possible = {self.snapshots[point]}
        elif kind == "snapshot":
            if self._went_through(reply := box.post("/snapshots")) and len(self.possible) == 1:
                [self.snapshots[reply.json()["id"]]] = self.possible
        elif kind == "pause":
            self._went_through(box.post("/pause"))
        elif self._went_through(reply := box.post("/fork")):
            self._went_through(box.api.delete(f"/sessions/{reply.json()['results'][0]['id']}"))


@pytest.mark.parametrize("seed", [1, pytest.param(2, marks=pytest.mark.slow)])
def test_kills_at_random_moments_lose_nothing_and_leave_nothing_stuck(new_portal, seed):
    portal, dice = new_portal(), random.Random(seed)
    worker = Worker(Box.create(portal), seed)
    for victim in dice.sample(["portal", "node", "node", "both"], 4):
        enough = threading.Event()
        with ThreadPoolExecutor(1) as pool:
            working = pool.submit(worker.work_until, enough)
            time.sleep(dice.uniform(0.1, 2))
            enough.set()
            if victim == "node":
                portal.kill_node()
            else:
                if victim == "both":
                    os.kill(portal.node_pid, signal.SIGKILL)
                portal.kill()
                portal.start()
        working.result()
        eventually(lambda: worker.box.post("/resume").status_code != 503)
        eventually(lambda: _settled(portal))
        worker.check()

    listed = [each["id"] for each in worker.box.snapshots()]
    assert set(worker.snapshots) <= set(listed)
    for point in listed:
        value = ok(portal.api.get(at(f"/snapshots/{point}/files", "value")))
        assert value == worker.snapshots.get(point, value) and value.isdigit()
    for point in dice.sample(listed, min(3, len(listed))):
        worker.box.rewind(point)
        assert worker.box.read("value") == ok(portal.api.get(at(f"/snapshots/{point}/files", "value")))
    for each in every(portal.api, "/sessions"):
        assert Box(portal, each).sh("cat value").isdigit() and not Box(portal, each).events("files_lost")
    _assert_a_clean_stop(portal)


def test_processes_and_terminals_outlive_a_killed_node_and_a_killed_portal(new_portal):
    portal = new_portal()
    box = Box.create(portal)
    with box.terminal() as terminal, ThreadPoolExecutor(1) as pool:
        terminal.type("A=kept\n")
        terminal.bash("ready")
        call = pool.submit(box.post, "/commands", command="touch began; sleep 200")
        eventually(lambda: box.has("began"))
        portal.kill_node()
        refused(call.result(), 409, "interrupted")
        assert terminal.bash("$A") == "kept"
    portal.kill()
    portal.start()
    with box.terminal() as terminal:
        assert terminal.bash("$A") == "kept"


def test_a_sandbox_that_died_with_the_machine_keeps_its_files(new_portal):
    portal = new_portal()
    box = Box.create(portal, snapshot_interval=0)
    box.write("unsaved", b"never in a snapshot")
    box.start("sleep 300")
    eventually(lambda: box.history(q="sleep"))
    node = portal.node_pid
    ours = portal.leftovers() + processes.children(node)
    portal.kill()
    for pid in ours:
        with suppress(ProcessLookupError):
            os.kill(pid, signal.SIGKILL)
    portal.start()
    box.becomes("paused")
    assert ok(box.get())["pause_reason"] == "stopped" and len(box.events("processes_lost")) == 1
    assert [each["cut_short"] for each in box.history()] == [True, False]
    assert box.sh("cat unsaved") == "never in a snapshot"
    _assert_a_clean_stop(portal)


def test_a_node_that_stops_during_a_create_leaves_nothing_once_the_session_is_deleted(new_portal):
    portal = new_portal()
    Box.create(portal).delete()
    with ThreadPoolExecutor(2) as pool, stopped(portal.node_pid):
        creating = pool.submit(portal.api.post, "/sessions", json={"one_off": True})
        [starting] = eventually(lambda: every(portal.api, "/sessions"))
        assert starting["state"] == "starting"
        deleting = pool.submit(Box(portal, starting).delete)
    assert deleting.result().status_code in (204, 404)
    refused(creating.result(), 503, "node_away")
    assert every(portal.api, "/sessions") == []
    Box.create(portal).delete()
    eventually(lambda: not sql(portal, "SELECT 1 FROM sandboxes_doomedvault"))
    _assert_a_clean_stop(portal)


def test_with_the_node_away_history_is_read_and_the_rest_can_be_retried(new_portal):
    portal = new_portal()
    paused, running, doomed = (Box.create(portal) for _ in range(3))
    paused.write("file", b"kept")
    paused.pause()
    # The next node will be turned away, since its token no longer matches.
    [(digest,)] = sql(portal, "SELECT token_digest FROM sandboxes_node")
    sql(portal, "UPDATE sandboxes_node SET token_digest = 'none'")
    portal.kill_node()

    calls = [
        lambda: portal.api.post("/sessions"),
        lambda: running.post("/commands", command="true"),
        lambda: running.post("/pause"),
        lambda: paused.post("/resume"),
    ]
    with ThreadPoolExecutor(len(calls)) as pool:
        for reply in pool.map(lambda call: call(), calls):
            refused(reply, 503, "node_away")
            assert reply.headers["retry-after"]
    assert (paused.state, running.state) == ("paused", "running")
    assert paused.read("file") == b"kept" and paused.changes() == {"/home/user/file": "added"}
    ok(doomed.delete(), 204)

    sql(portal, "UPDATE sandboxes_node SET token_digest = ?", digest)
    eventually(lambda: running.post("/commands", command="true").is_success)
    eventually(lambda: doomed.id not in on_node(portal))


@pytest.mark.parametrize(
    ("left_as", "finished_as"),
    [
        ("state = 'pausing', pause_reason = 'requested'", "paused"),
        ("state = 'pausing', pause_reason = 'idle'", "running"),
        ("state = 'rewinding'", "running"),
        ("state = 'starting'", "running"),
    ],
)
def test_the_reconciler_finishes_a_change_that_was_cut_short(portal, box, left_as, finished_as):
    box.write("file", b"kept")
    route = box.start("sleep 300")
    sql(portal, f"UPDATE sandboxes_session SET {left_as} WHERE id = ?", box.id.replace("-", ""))
    box.becomes(finished_as)
    assert box.sh("cat file") == "kept" and ok(box.get(route))["running"]
