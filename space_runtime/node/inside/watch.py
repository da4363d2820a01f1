"""Watches a sandbox that the node can't measure.

Code that lies about what it uses is still bound by its machine's size, or by its cluster.
"""

from space_runtime.node.inside.machine import InnerMachine
from space_runtime.node.limits import MIB
from space_runtime.node.views import count
from space_runtime.node.watch import Watch
from space_runtime.wire import Message


class InnerWatch(Watch):
    _machine: InnerMachine
    _said: Message | None = None

    def name_limit(self, message: Message) -> Message:
        if message.get("type") == "exited" and message.get("complaint") == "memory":
            self._note_memory()
        return super().name_limit(message)

    def _struck_within(self, limit: str, began: float, ended: float) -> bool:
        # The guest says which command met a kill. The node hears of it late, and by another clock.
        return limit != "memory" and super()._struck_within(limit, began, ended)

    async def _hear(self, status: Message | None) -> None:
        if status is None:
            return await self._machine.backend.nudge(self._machine.sandbox)
        before, now = (count(each.get("out_of_memory_kills")) for each in (self._said or status, status))
        if now > before:
            self._note_memory()
        self._said = status
        for name in ("memory", "disk"):
            self.usage[f"{name}_mb"] = count(status.get(f"{name}_bytes")) // MIB
        if status.get("held"):
            await self._machine.release_if_forgotten()

    async def _look(self) -> None:
        machine = self._machine
        if machine.backend.is_local:
            taken = min(machine.backend.disk_bytes(machine.sandbox), self._limits.disk_mb * MIB)
            return await self._judge_disk(taken, self._workspace.host_is_full())
        # Stopping a pod would lose its newest files, and the cluster has a disk limit of its own.
        self._tries["disk"] = 0
        await self._judge_disk(int(self.usage["disk_mb"]) * MIB, host_is_full=False)
        if self.usage["processes"] > self._limits.processes:
            await self._enforce("processes", self._over_processes)
            await self.ask_guest()
        else:
            self._tries["processes"] = 0
