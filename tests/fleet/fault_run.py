"""Clients work at random while a fleet's parts are killed and cut off. A model checks the outcome."""

import json
import os
import random
import signal
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import datetime
from functools import partial

import httpx

from tests.fleet import model
from tests.fleet.driving import answered, runs_elsewhere
from tests.sandboxes.driving import Box, every, ok
from tests.support import eventually, processes
from tests.support.fleet import LEASE_SECONDS

_CLIENTS = 2
# Two faults may overlap.
_SABOTEURS = 2


@dataclass
class Report:
    faults: Counter = field(default_factory=Counter)
    calls: Counter = field(default_factory=Counter)
    events: Counter = field(default_factory=Counter)
    sessions: int = 0
    snapshots: Counter = field(default_factory=Counter)
    # From a lost node's last word to its session running elsewhere.
    failover_seconds: list = field(default_factory=list)


def _signal_agent(node, number):
    for pid in processes.children(node.process.pid) if node.running else ():
        with suppress(ProcessLookupError):
            os.kill(pid, number)


def _drain(fleet, node, method):
    with suppress(httpx.TransportError):
        fleet.api.request(method, f"/operator/nodes/{node.id}/drain")


def _kinds(fleet):
    """For each: what it may strike, how it begins and how it ends."""
    kinds = {}
    parts = {"portal": fleet.portals, "worker": fleet.workers, "Redis": [fleet.redis], "store": [fleet.s3]}
    for name, targets in parts.items():
        kinds[f"{name} killed"] = targets, lambda part: part.kill(), lambda part: part.launch()
        kinds[f"{name} hung"] = targets, lambda part: part.hang(), lambda part: part.wake()
    return kinds | {
        "database crashed": (
            [fleet.postgresql],
            lambda part: part.stop(signal.SIGQUIT),
            lambda part: part.start(),
        ),
        "node's agent killed": (
            fleet.nodes,
            partial(_signal_agent, number=signal.SIGKILL),
            lambda node: None,
        ),
        "node's agent hung": (
            fleet.nodes,
            partial(_signal_agent, number=signal.SIGSTOP),
            partial(_signal_agent, number=signal.SIGCONT),
        ),
        "node lost power": (fleet.nodes, lambda node: node.lose_power(), lambda node: node.launch()),
        "node cut off": (fleet.nodes, lambda node: node.cable.cut(), lambda node: node.cable.mend()),
        "node drained": (
            fleet.nodes,
            partial(_drain, fleet, method="POST"),
            partial(_drain, fleet, method="DELETE"),
        ),
    }


def _plan(fleet, rng, count):
    """Every kind comes once before any comes twice."""
    kinds, names = _kinds(fleet), []
    while len(names) < count:
        names += rng.sample(sorted(kinds), len(kinds))
    for name in names[:count]:
        targets, begin, end = kinds[name]
        outlasts_lease = rng.random() < (0.6 if name in ("node cut off", "node lost power") else 0.1)
        yield (
            name,
            rng.choice(targets),
            begin,
            end,
            LEASE_SECONDS + 6 if outlasts_lease else rng.uniform(1, 4),
        )


def _strike(turns, report, fault):
    name, target, begin, end, seconds = fault
    with turns[target]:
        begin(target)
        time.sleep(seconds)
        end(target)
        time.sleep(3)
    report.faults[name] += 1


def _lose_a_busy_node(fleet):
    """Chance alone might never move a session off a node that still runs it."""
    for node in fleet.nodes:
        _drain(fleet, node, "DELETE")
    fleet.heal()
    box = Box(fleet, ok(answered(lambda: fleet.api.post("/sessions", json={"snapshot_interval": 0})), 201))
    ok(answered(lambda: box.post("/commands", command=model.TICKER)))
    (node := fleet.node_of(box)).cable.cut()
    runs_elsewhere(box, node)
    node.cable.mend()


def _runs_on(node):
    """By the node's own records. `_check_losses` has the sandboxes' own word."""
    running = set()
    for path in (node.folder / "joined-node/sessions").glob("*/record.json"):
        with suppress(FileNotFoundError):
            record = json.loads(path.read_text())
            if (
                record["state"] == "running"
                and record["sandbox"]
                and processes.is_alive(record["sandbox"]["pid"])
            ):
                running.add(path.parent.name)
    return running


def _watch_for_doubles(fleet, stop):
    first, second = fleet.nodes
    while not stop.wait(0.1):
        with suppress(FileNotFoundError):
            doubles = _runs_on(first) & _runs_on(second) & _runs_on(first)
            assert not doubles, f"These ran on two nodes at once: {doubles}"


def run(fleet, seed, faults):
    """The seed fixes the faults and what each client chooses, but not how they interleave."""
    report, history, sessions, stop = Report(), model.History(fleet), [], threading.Event()
    plan = list(_plan(fleet, random.Random(seed), faults))
    turns = {fault[1]: threading.Lock() for fault in plan}
    with ThreadPoolExecutor(_CLIENTS + 1) as others, ThreadPoolExecutor(_SABOTEURS) as saboteurs:
        running = [others.submit(model.work, history, f"{seed} {n}", sessions, stop) for n in range(_CLIENTS)]
        running.append(others.submit(_watch_for_doubles, fleet, stop))
        try:
            eventually(lambda: len(history.steps) >= 1 and len(sessions) >= _CLIENTS)
            for _ in saboteurs.map(partial(_strike, turns, report), plan):
                for each in running:
                    assert not each.done() or each.result()
            _lose_a_busy_node(fleet)
        finally:
            stop.set()
            saboteurs.shutdown(cancel_futures=True)
            fleet.heal()
        for each in running:
            each.result()
    for node in fleet.nodes:
        _drain(fleet, node, "DELETE")
    report.calls = history.outcomes
    _check_none_is_stuck(fleet, sessions)
    boxes = [Box(fleet, each) for each in every(fleet.api, "/sessions")]
    with ThreadPoolExecutor(2) as pool:
        list(pool.map(partial(_check_losses, report), boxes))
        assert set(history.promised) <= {each["id"] for box in boxes for each in box.snapshots()}
        for counts in pool.map(partial(_check_snapshots, history), boxes):
            report.snapshots.update(counts)
    report.sessions = len(boxes)
    checked = fleet.command("store", "check", timeout=900)
    assert checked.returncode == 0, checked.stdout + checked.stderr
    _check_nothing_leaked(fleet, boxes)
    return report


def _check_none_is_stuck(fleet, sessions):
    def settled():
        found = every(fleet.api, "/sessions")
        at_rest = all(
            each["state"] == "running" or each["pause_reason"] in ("requested", "stopped", "start_failed")
            for each in found
        )
        steady = all(each["state"] in ("running", "paused") for each in found)
        return at_rest and steady and not fleet.sql("SELECT 1 FROM sandboxes_stray")

    eventually(settled, 180)
    for each in sessions:
        each.look()
        each.box.pause()


def _seconds(text):
    return datetime.fromisoformat(text).timestamp()


def _check_losses(report, box):
    """A sandbox writes the time twice a second. None may have, after its session went on without its node."""
    events = box.events()[::-1]
    report.events.update(each["kind"] for each in events)
    lost = {}
    for index, event in enumerate(events):
        if event["kind"] == "files_lost" and "node" in event["details"]:
            lost[event["details"]["node"]] = _seconds(event["created_at"])
            heard_at = _seconds(event["details"]["to_at"]) + event["details"]["lost_seconds"]
            if resumed := next((each for each in events[index:] if each["kind"] == "resumed"), None):
                report.failover_seconds.append(_seconds(resumed["created_at"]) - heard_at)
        elif event["kind"] == "files_rescued":
            ticks = box.api.get(f"/snapshots/{event['snapshot']}/files", params={"path": "ticks"})
            given_up_at = next(at for node, at in lost.items() if f"“{node}”" in event["message"])
            assert ticks.status_code == 404 or max(map(float, ok(ticks).split()), default=0) < given_up_at


def _check_snapshots(history, box):
    """Each is read from the store, and really restored."""
    listed, exact = box.snapshots(), 0
    ok(box.api.patch(box.url, json={"snapshot_interval": 0}))
    session = model.Modelled(history, box.details)
    for snapshot in listed:
        stored = history.stored_state(snapshot["id"])
        rewound = box.rewind(snapshot["id"])
        assert not (snapshot["has_memory"] and rewound["processes_lost"]), rewound
        session.possible = history.restored(snapshot["id"])
        state = session.look()
        assert state == model.NOTHING or box.read("state") == model.content_of(state)
        if promised := history.promised.get(snapshot["id"]):
            assert (stored, state, session.memory) == (promised[0], *promised), snapshot
            exact += 1
    box.pause()
    return {
        "restored": len(listed),
        "with memory": sum(each["has_memory"] for each in listed),
        "exact": exact,
    }


def _check_nothing_leaked(fleet, boxes):
    for box in boxes:
        ok(box.delete(), 204)
    tenant = ok(fleet.api.get("/tenant"))["id"]
    for node in fleet.nodes:
        eventually(lambda: not node.holds())  # noqa: B023
        eventually(lambda: not processes.mentioning(node.folder / "joined-node/sessions"))  # noqa: B023
    for table in ("sandboxes_stray", "sandboxes_doomedvault", "snapshots_snapshot"):
        left = {each for (each,) in fleet.sql(f"SELECT session_id::text FROM {table}")}
        assert left.isdisjoint(box.id for box in boxes), table
    eventually(lambda: not fleet.s3.keys(f"portal/vaults/tenant-{tenant}/packs/"), 900, 1)
    # Only the beat's turn lasts.
    eventually(lambda: fleet.sql("SELECT count(*) FROM pg_locks WHERE locktype = 'advisory'") == [(1,)])
