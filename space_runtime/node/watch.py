"""Watches a running sandbox: whether it is idle, and which limit struck.

Where the kernel can't enforce a limit on memory or disk, this does.
"""

import asyncio
import time
from collections.abc import Callable
from contextlib import suppress

from space_runtime.node import processes
from space_runtime.node.activity import Activity
from space_runtime.node.limits import MIB
from space_runtime.node.machine import Machine
from space_runtime.node.notices import Notices
from space_runtime.node.printable import printable
from space_runtime.node.views import count
from space_runtime.node.workspace import Workspace
from space_runtime.wire import Message, WireError

# The node keeps each name in its own memory, and hard links take almost no disk.
MAX_NAMES = 2_000_000

NO_USAGE: dict[str, float] = {"cpu": 0, "memory_mb": 0, "disk_mb": 0, "processes": 0}

_LOOK_SECONDS = 1.0
_WATCHED_LOOK_SECONDS = 0.25
_ASK_SECONDS = 5
# A sandbox whose guest can't or won't bring it back under a limit is stopped after this many tries.
_TRIES = 4
_THROTTLED_LOOKS = 5
# One look could fall between a key and its echo.
_RESTING_LOOKS = 2
# The first look after a save may come before the processes that it woke have gone back to waiting.
_WOKEN_LOOKS = 2


class OverLimit(Exception):
    """The sandbox has to be stopped. The message says why."""


class Watch:
    def __init__(
        self,
        machine: Machine,
        workspace: Workspace,
        notices: Notices,
        activity: Activity,
        changed: Callable[[], None],
    ) -> None:
        self.usage = dict(NO_USAGE)
        self.commands_finished = 0
        self._machine = machine
        self._limits = machine.limits
        self._cgroup = machine.sandbox.cgroup
        self._workspace = workspace
        self._notices = notices
        self._activity = activity
        self._changed = changed
        self._active_at = self._asked_at = time.monotonic()
        self._kills = self._cgroup.out_of_memory_kills()
        self._refused_forks = self._cgroup.refused_forks()
        self._throttled = self._cgroup.throttled_periods()
        self._throttled_looks = 0
        self._freezes, self._looks_since_freeze = machine.freezes, _WOKEN_LOOKS
        self._disk_used: int | None = None
        self._names = 0
        self._tries = {"memory": 0, "disk": 0, "processes": 0}
        kernel_enforces = "memory" in self._cgroup.folders and workspace.has_own_disk
        self._watched = machine.backend.sees_layer and not kernel_enforces

    @property
    def idle_seconds(self) -> float:
        return time.monotonic() - self._active_at

    def mark_active(self) -> None:
        self._active_at = time.monotonic()

    async def run(self) -> str:
        """Return why the sandbox has to be stopped. A silent guest never delays the looks from outside."""
        asking = asyncio.create_task(self._keep_asking())
        try:
            while True:
                with suppress(OSError):
                    self.read_counters()
                    await self._look()
                await asyncio.sleep(_WATCHED_LOOK_SECONDS if self._watched else _LOOK_SECONDS)
                await self._machine.dozing.awake.wait()
        except OverLimit as verdict:
            return str(verdict)
        finally:
            asking.cancel()

    async def ask_guest(self) -> bool:
        """Returns whether the guest says that nothing can happen until it is sent something."""
        was_frozen, freezes = self._machine.frozen, self._machine.freezes
        self._looks_since_freeze = self._looks_since_freeze + 1 if freezes == self._freezes else 0
        self._freezes, woken = freezes, self._looks_since_freeze < _WOKEN_LOOKS
        try:
            status, is_last = await self._machine.link.ask_last("status", _ASK_SECONDS, woken=woken)
        except WireError:
            # A long save of ours is no sign of work.
            if was_frozen or freezes != self._machine.freezes:
                return False
            # Most likely too busy to answer.
            status = {"busy": True, "ran": True, "commands_finished": self.commands_finished}
            is_last = False
            await self._hear(None)
        else:
            await self._hear(status)
        cpu_seconds = count(status.get("cpu_ms")) / 1000
        self.usage["cpu"] = round(cpu_seconds / max(time.monotonic() - self._asked_at, _LOOK_SECONDS), 2)
        self._asked_at = time.monotonic()
        self._activity.observe(
            ran=bool(status.get("ran")), cpu_seconds=cpu_seconds, memory_mb=int(self.usage["memory_mb"])
        )
        if status.get("busy"):
            self.mark_active()
        self.usage["processes"] = tasks = count(status.get("processes"))
        if tasks >= 0.95 * self._limits.processes:
            self._note_processes()
        if (finished := count(status.get("commands_finished"))) != self.commands_finished:
            self.commands_finished = finished
            self._changed()
        return is_last and status.get("resting") is True

    def read_counters(self) -> None:
        if (kills := self._cgroup.out_of_memory_kills()) > self._kills:
            self._kills = kills
            self._note_memory()
        if (refused := self._cgroup.refused_forks()) > self._refused_forks:
            self._refused_forks = refused
            self._note_processes()
        if self._workspace.is_full():
            self._notices.add("disk", f"{self._over_disk} Delete files to make room.")

    def cause_of_death(self) -> str:
        self.read_counters()
        causes = {"memory": self._over_memory, "processes": self._over_processes}
        recent = (text for limit, text in causes.items() if time.time() - self._struck(limit) < 5)
        return next(recent, "The sandbox ended unexpectedly.")

    def name_limit(self, message: Message) -> Message:
        """Add to a command's last message which limit struck while it ran."""
        if message.get("type") != "exited":
            return message
        with suppress(OSError):
            self.read_counters()
        began, ended = _number(message.get("started_at")), _number(message.get("ended_at"))
        failed = message.get("exit_code") != 0
        complaint = message.pop("complaint", None)
        if complaint == "processes":
            self._note_processes()
        elif complaint == "disk":
            tmp_mb = self._limits.tmp_bytes // MIB
            limits = f"The session's limit is {self._limits.disk_mb} MB, and {tmp_mb} MB in /tmp."
            self._notices.add("disk", f"A command ran out of disk space. {limits}")
        suspects = ("memory", "disk", "processes") if failed else ("memory",)
        struck = (each for each in suspects if each == complaint or self._struck_within(each, began, ended))
        return {**message, "limit": next(struck, "time" if message.get("timed_out") else None)}

    @property
    def _over_memory(self) -> str:
        return f"The session reached its memory limit of {self._limits.memory_mb} MB."

    @property
    def _over_disk(self) -> str:
        return f"The session reached its disk limit of {self._limits.disk_mb} MB."

    @property
    def _over_processes(self) -> str:
        return f"The session reached its limit of {self._limits.processes} processes and threads."

    def _struck(self, limit: str) -> float:
        return self._notices.last_struck.get(limit, -1)

    def _struck_within(self, limit: str, began: float, ended: float) -> bool:
        return began <= self._struck(limit) <= ended + 2

    def _note_memory(self) -> None:
        self._notices.add("memory", f"{self._over_memory} The largest process was ended.")

    def _note_processes(self) -> None:
        self._notices.add("processes", f"{self._over_processes} No more can start until some end.")

    async def _hear(self, status: Message | None) -> None:
        """Of each answer of the guest's, or its silence."""

    async def _look(self) -> None:
        await self._look_at_memory()
        await self._look_at_disk()
        self._look_at_tasks()

    async def _keep_asking(self) -> None:
        machine, rests = self._machine, 0
        while True:
            may_doze = rests >= _RESTING_LOOKS and machine.backend.dozes and not machine.frozen
            if not (may_doze and await machine.dozing.nap(distrust=self._watched)):
                rests = 0 if may_doze else rests
                await asyncio.sleep(_LOOK_SECONDS)
            if self._machine.link.broken:
                with suppress(WireError):
                    await self._machine.connect()
            rests = rests + 1 if await self.ask_guest() else 0
            self._look_at_cpu()

    def _look_at_cpu(self) -> None:
        before, self._throttled = self._throttled, self._cgroup.throttled_periods()
        # There are ten periods in a second.
        self._throttled_looks = self._throttled_looks + 1 if self._throttled - before >= 5 else 0
        if self._throttled_looks >= _THROTTLED_LOOKS:
            self._notices.add(
                "cpu", f"The session is being slowed to its CPU limit of {self._limits.cpus:g}."
            )

    def _look_at_tasks(self) -> None:
        """The limit inside counts each user apart, so code that keeps changing users needs this one."""
        if "pids" not in self._cgroup.folders:
            members = processes.family(self._machine.sandbox.pid)
            if len(members) > self._machine.backend.host_tasks(self._limits):
                self._note_processes()
                raise OverLimit(self._over_processes)

    async def _look_at_memory(self) -> None:
        backend = self._machine.backend
        held = await asyncio.to_thread(backend.memory_bytes, self._machine.sandbox)
        self.usage["memory_mb"] = held // MIB
        over = held > self._limits.memory_mb * MIB + backend.memory_overhead
        if over and "memory" not in self._cgroup.folders:
            await self._enforce("memory", self._over_memory)
        else:
            self._tries["memory"] = 0

    async def _look_at_disk(self) -> None:
        used = await asyncio.to_thread(self._workspace.used_bytes, self._machine.files_in_use)
        self.usage["disk_mb"] = used // MIB
        before, self._names = self._names, self._workspace.layer.names
        if before and self._names > max(before, MAX_NAMES):
            self._notices.add(
                "disk", what := f"The session has made more than {MAX_NAMES:,} files and folders."
            )
            raise OverLimit(what)
        await self._judge_disk(used, self._workspace.host_is_full())

    async def _judge_disk(self, used: int, host_is_full: bool) -> None:
        # A session that is over its limit may go on running, and deleting, as long as it does not grow.
        growing = self._disk_used is not None and used > self._disk_used + MIB
        if self._disk_used is None or growing or used < self._disk_used:
            self._disk_used = used
        if not host_is_full and used <= self._limits.disk_mb * MIB:
            self._tries["disk"] = 0
        elif growing:
            await self._enforce(
                "disk", "The node's own disk is almost full." if host_is_full else self._over_disk
            )

    async def _enforce(self, limit: str, what: str) -> None:
        self._tries[limit] += 1
        self._notices.last_struck[limit] = time.time()
        if self._tries[limit] > _TRIES:
            self._notices.add(limit, f"{what} Its sandbox was stopped.")
            raise OverLimit(what)
        name = None
        with suppress(WireError):
            name = (await self._machine.link.ask("process.kill_largest", 1, by=limit)).get("process")
        self._notices.add(limit, f"{what} {printable(name)} was ended." if name else what)
        # Let what it held be given back before judging again.
        await asyncio.sleep(_WATCHED_LOOK_SECONDS)


def _number(value: object) -> float:
    return value if isinstance(value, float) else 0.0
