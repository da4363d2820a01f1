"""The writing end of a program's input."""

import asyncio
import os
from contextlib import suppress

from space_runtime.guest.waiting import detach, write_all


class Inlet:
    """Takes bytes from many senders, in order. Once the program stops reading they are dropped."""

    def __init__(self, fd: int) -> None:
        os.set_blocking(fd, False)
        self.closed = False
        self._fd = fd
        self._turn = asyncio.Lock()
        self._writing: asyncio.Task[None] | None = None

    async def write(self, data: bytes) -> None:
        async with self._turn:
            if self.closed:
                return
            self._writing = asyncio.create_task(self._write(data))
            try:
                await asyncio.wait([self._writing])
            finally:
                self._writing.cancel()

    def close(self) -> None:
        if not self.closed:
            self.closed = True
            if self._writing:
                self._writing.cancel()
            detach(self._close())

    async def _write(self, data: bytes) -> None:
        with suppress(OSError):
            await write_all(self._fd, data)

    async def _close(self) -> None:
        # The loop must have stopped watching the descriptor before its number can be reused.
        if self._writing:
            await asyncio.wait([self._writing])
        os.close(self._fd)
