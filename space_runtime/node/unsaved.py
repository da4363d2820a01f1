"""Whether a command has left changes that are in no snapshot yet.

The next command waits a moment for that snapshot, so that each change names just the command that made it.
"""

import asyncio
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress

_PATIENCE_SECONDS = 0.5


class Unsaved:
    def __init__(
        self,
        has_changes: Callable[[], Awaitable[bool]],
        acquit: Callable[[float], None],
        tell_portal: Callable[[], None],
    ) -> None:
        self._has_changes = has_changes
        self._acquit = acquit
        self._tell_portal = tell_portal
        self._saved = asyncio.Event()
        self._saved.set()
        self._looking: asyncio.Task[None] | None = None
        self._look_again = False
        self._last_end = 0.0
        # A portal that didn't come last time isn't waited for until it has.
        self._patient = True

    @property
    def wanted(self) -> bool:
        return not self._saved.is_set()

    def command_ended(self) -> None:
        self._look_again, self._last_end = True, time.monotonic()
        if not self._looking or self._looking.done():
            self._looking = asyncio.create_task(self._look())

    def let_through(self) -> None:
        """The files have been read; the next command need not wait until they are written too."""
        self._saved.set()

    def captured(self, began: float) -> None:
        self._patient = True
        self._saved.set()
        if self._last_end >= began:
            self.command_ended()

    async def wait(self) -> None:
        if not self._patient:
            return
        try:
            async with asyncio.timeout(_PATIENCE_SECONDS):
                if self._looking:
                    await asyncio.wait([self._looking])
                await self._saved.wait()
        except TimeoutError:
            self._patient = False

    async def _look(self) -> None:
        while self._look_again:
            self._look_again, began = False, time.monotonic()
            with suppress(OSError):
                if await self._has_changes():
                    self._saved.clear()
                    self._tell_portal()
                else:
                    self._patient = True
                    self._acquit(began)
