"""What a session's files may be, given every answer that its client has had, and has not had."""

import hashlib
import json
import random
import secrets
from collections import Counter, defaultdict
from contextlib import suppress

import httpx

from tests.sandboxes.driving import Box

# A step replaces one file whole, and only if it is as expected. So one that lands late can't go unnoticed.
_PROGRAM = """
import fcntl, hashlib, os, sys
def read(path):
    return open(path, "rb").read(16).decode() if os.path.exists(path) else "none"
fcntl.flock(os.open("/tmp", os.O_RDONLY), fcntl.LOCK_EX)
if sys.argv[1:] and read("state") == sys.argv[1]:
    for folder in ("/tmp", "."):
        with open(folder + "/draft", "wb") as draft:
            draft.write(sys.argv[2].encode() + hashlib.shake_128(sys.argv[2].encode()).digest(100_000))
        os.rename(folder + "/draft", folder + "/state")
print(read("state"), read("/tmp/state"))
"""
TICKER = (
    "setsid flock -n /tmp/ticking sh -c 'while date +%s.%N >> ticks; do sleep 0.5; done' >/dev/null 2>&1 &"
)
NOTHING = "none"


def content_of(state):
    return state.encode() + hashlib.shake_128(state.encode()).digest(100_000)


class History:
    """Of all sessions, since forks share a past."""

    def __init__(self, fleet):
        self.fleet = fleet
        self.steps = defaultdict(set)
        # Those whose answer never came. They may land at any later time.
        self.unanswered = defaultdict(set)
        # For a snapshot that was asked for: the state on disk, and the one in memory.
        self.promised = {}
        self.outcomes = Counter()

    def stored_state(self, snapshot_id):
        if snapshot_id is None:
            return NOTHING
        reply = self.fleet.api.get(f"/snapshots/{snapshot_id}/files", params={"path": "state"})
        if reply.status_code == 404 and reply.json()["error"]["message"] != "No such snapshot.":
            return NOTHING
        state = _bytes(reply)[:16].decode()
        assert reply.content == content_of(state), f"Snapshot {snapshot_id} holds the wrong bytes."
        assert any(state in made for made in [*self.steps.values()]), f"Nobody wrote {state}."
        return state

    def restored(self, snapshot_id):
        """Its memory may hold a step that was under way."""
        state = self.stored_state(snapshot_id)
        return {state} | self.steps[state]

    def with_late_steps(self, states):
        late = {each for state in states for each in self.unanswered[state]}
        return states if late <= states else self.with_late_steps(states | late)


class Refused(Exception):
    pass


def _bytes(reply):
    if reply.status_code in (409, 502, 503, 504):
        raise Refused
    assert reply.is_success, (
        f"{reply.request.method} {reply.request.url.path}: {reply.status_code} {reply.text[:500]}"
    )
    return reply.content


def _answer(reply):
    return json.loads(_bytes(reply))


class Modelled:
    def __init__(self, history, details, possible=(NOTHING,)):
        self.history, self.box = history, Box(history.fleet, details)
        self.possible, self.memory = set(possible), None
        self._losses = set()

    def look(self, *step):
        """Fails if the session is in a state that nothing explains."""
        command = f"{TICKER} python3 -S - {' '.join(step)}"
        result = _answer(self.box.post("/commands", command=command, stdin=_PROGRAM))
        assert result["exit_code"] == 0, result
        state, self.memory = result["stdout"].split()
        if state not in self.history.with_late_steps(self.possible):
            # Only a loss that the timeline tells of may take it back, and only to the snapshot named there.
            for event in _answer(self.box.get("/events", limit=200))["results"]:
                if event["kind"] == "files_lost" and event["id"] not in self._losses:
                    self.possible |= self.history.restored(event["snapshot"])
                    self._losses.add(event["id"])
            assert state in self.history.with_late_steps(self.possible), f"{self.box.id} is at {state}."
        self.possible = {state}
        return state

    def command(self):
        old, new = self.look(), secrets.token_hex(8)
        self.history.steps[old].add(new)
        self.history.unanswered[old].add(new)
        self.look(old, new)
        self.history.unanswered[old].remove(new)

    def snapshot(self):
        before = self.look(), self.memory
        made = _answer(self.box.post("/snapshots"))
        quiet = not self.history.unanswered[before[0]] and not self._lost_since()
        self.history.promised[made["id"]] = before if quiet else None

    def _lost_since(self):
        events = _answer(self.box.get("/events", limit=3))["results"]
        return any(each["kind"] in ("files_lost", "processes_lost") for each in events)

    def pause(self):
        _answer(self.box.post("/pause"))

    def _any_snapshot(self, rng):
        if not (listed := _answer(self.box.get("/snapshots", limit=20))["results"]):
            raise Refused
        return rng.choice(listed)["id"]

    def rewind(self, rng):
        there = self.history.restored(target := self._any_snapshot(rng))
        self.possible |= there
        _answer(self.box.post("/rewind", snapshot=target))
        self.possible = there

    def fork(self, rng):
        there = self.history.restored(origin := self._any_snapshot(rng))
        return Modelled(self.history, _answer(self.box.post("/fork", snapshot=origin))["results"][0], there)


def work(history, seed, sessions, stop):
    """One client, which keeps up to two sessions busy. It leaves all that it made in `sessions`."""
    rng, busy = random.Random(seed), []
    while not stop.is_set():
        act = (
            rng.choices(("command", "snapshot", "pause", "rewind", "fork"), (10, 3, 2, 2, 1))[0]
            if busy
            else "create"
        )
        outcome = "refused"
        with suppress(Refused, httpx.TransportError):
            if act == "create":
                made = Modelled(
                    history, _answer(history.fleet.api.post("/sessions", json={"snapshot_interval": 20}))
                )
            else:
                made = getattr(rng.choice(busy), act)(*([rng] if act in ("rewind", "fork") else ()))
            outcome = "done"
            if made:
                sessions.append(made)
                busy.append(made)
            while len(busy) > 2:
                busy.pop(0).pause()
        history.outcomes[act, outcome] += 1
        stop.wait(rng.uniform(0.5, 2.5))
