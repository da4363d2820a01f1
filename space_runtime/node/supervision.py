"""Watching over a sandbox: its limits while it runs, its stillness while it is parked, and its end."""

import asyncio
from collections.abc import Awaitable, Callable

from space_runtime.node.machine import Machine
from space_runtime.node.watch import Watch


class Supervision:
    """Of one sandbox. `condemn` gets the reason before it is stopped, and `died` hears of any end."""

    def __init__(
        self,
        machine: Machine,
        watch: Watch,
        condemn: Callable[[str], None],
        died: Callable[[Machine, Watch], Awaitable[None]],
    ) -> None:
        self.watch = watch
        self._machine, self._condemn = machine, condemn
        self._judging: asyncio.Task[None] | None = None
        self._mourner = machine.when_gone(lambda machine: died(machine, watch))

    def while_running(self) -> None:
        self.watch.mark_active()
        self._stop_on(self.watch.run)

    def park(self) -> None:
        async def stirs() -> str:
            await self._machine.until_it_stirs()
            return "A process ran although the session was paused."

        self._machine.park()
        self._stop_on(stirs)

    def rest(self) -> None:
        if self._judging:
            self._judging.cancel()

    def _stop_on(self, verdict: Callable[[], Awaitable[str]]) -> None:
        async def judge() -> None:
            self._condemn(await verdict())
            # An order may hold the session's lock for long, and this can't wait.
            await self._machine.kill()

        self.rest()
        self._judging = asyncio.create_task(judge())
