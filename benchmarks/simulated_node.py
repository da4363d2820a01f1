"""A node without sandboxes. Its link, lease and protocol are the real ones; every order is done at once."""

import random
import time
from dataclasses import dataclass

from space_runtime.node.fence import Fence
from space_runtime.node.heartbeat import Heartbeat
from space_runtime.node.link import PortalLink
from space_runtime.wire import Message, Stream, WireError

_MACHINE = {"cpus": 64, "load": 8, "memory_total_mb": 2**18, "memory_available_mb": 2**17}
_MACHINE |= {"disk_total_mb": 2**21, "disk_free_mb": 2**20}
_BACKEND = {
    "name": "gvisor",
    "isolation": "Simulated.",
    "memory_snapshots": True,
    "losses": [],
    "enforcement": {},
}


@dataclass
class World:
    template: str
    # For each vault, two stored states as (manifest, tree), between which its sessions go back and forth.
    states: dict[str, list[list[str]]]
    lapses: int = 0
    # Seconds between two changes to a session, or 0 for none.
    period: float = 0
    since: float = 0

    def change_every(self, seconds: float) -> None:
        self.period, self.since = seconds, time.monotonic()


@dataclass
class _Sandbox:
    phase: float
    saved_at: float
    saves: int = 0


class SimulatedNode:
    def __init__(self, url: str, token: str, world: World, sessions: list[str]) -> None:
        self._world = world
        self._link = PortalLink(url, token)
        self._held = {name: _Sandbox(random.random(), 0) for name in sessions}
        self._fence = Fence(leased=True)
        self._fence.on_close = self._note_lapse

    def _note_lapse(self) -> None:
        self._world.lapses += 1

    async def run(self) -> None:
        hello = {
            "version": "simulated",
            "template": self._world.template,
            "backends": [_BACKEND],
            "problems": [],
        }
        heartbeat = Heartbeat(self._fence, lambda: hello, self._health, lambda terms: None)
        heartbeat.ready.set()
        await self._link.serve_forever(self._answer, heartbeat.converse, lambda: True)

    def _health(self) -> Message:
        return _MACHINE | {"sandboxes": len(self._held)}

    async def _answer(self, stream: Stream) -> Message | None:
        name = stream.args.get("session")
        match stream.op:
            case "node.sessions":
                for each in [*self._held] if name is None else {name} & self._held.keys():
                    if sandbox := self._held.get(each):
                        await stream.send(self._status(each, sandbox))
                return None
            case "node.health":
                return self._health()
            case "session.start":
                await self._link.read("gateway.policy", session=name)
                self._held[str(name)] = _Sandbox(random.random(), time.monotonic())
                return {"processes_lost": None}
            case "session.snapshot":
                return self._save(self._held[str(name)], stream.args["vault"]["name"])
            case "session.release":
                self._held.pop(str(name), None)
                return {}
        raise WireError("unknown_op", f"{stream.op} is not simulated.")

    def _status(self, name: str, sandbox: _Sandbox) -> Message:
        world, now, changed = self._world, time.monotonic(), False
        if world.period:
            changed_at = now - (now - world.since - sandbox.phase * world.period) % world.period
            changed = changed_at > max(sandbox.saved_at, world.since)
        return {
            "session": name,
            "epoch": 1,
            "state": "running",
            "reason": None,
            "idle_seconds": 3600,
            "running_seconds": 3600,
            "commands_finished": 0,
            "usage": {"memory_mb": 100, "cpu_seconds": 1, "disk_mb": 10, "processes": 3},
            "unsaved": {
                "files": changed,
                "memory": changed,
                "command": False,
                "journal": False,
                "tree": None,
            },
            "notices": [],
        }

    def _save(self, sandbox: _Sandbox, vault: str) -> Message:
        sandbox.saved_at, sandbox.saves = time.monotonic(), sandbox.saves + 1
        manifest, tree = self._world.states[vault][sandbox.saves % 2]
        saved = {"manifest": manifest, "tree": tree, "has_memory": True, "memory_error": None, "stall_ms": 50}
        return saved | {"stored_bytes": 2**20, "authors": [], "journal": None}
