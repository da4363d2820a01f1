"""Byte streams with back-pressure. A read that is cancelled loses nothing."""

import asyncio
import socket
import time
from collections.abc import Callable, Coroutine
from contextlib import suppress
from typing import Any, Protocol

from space_runtime.wire import Stream, WireError

READ_BYTES = 256 * 1024


class Pipe(Protocol):
    async def read(self) -> bytes:
        """Empty once the other side has sent everything."""

    async def write(self, data: bytes) -> None: ...

    async def end(self) -> None:
        """Say that this side has sent everything. It can still read."""


class StreamPipe:
    """The sandbox's side."""

    def __init__(self, stream: Stream, count: Callable[[int], None]) -> None:
        self._stream, self._count = stream, count
        self.last_used = time.monotonic()

    async def read(self) -> bytes:
        while (item := await self._stream.receive()) is not None:
            if not isinstance(item, bytes):
                raise WireError("protocol", "A connection carries only bytes.")
            if item:
                self._used(len(item))
                return item
        return b""

    async def write(self, data: bytes) -> None:
        await self._stream.send(data)
        self._used(len(data))

    async def end(self) -> None:
        self._stream.end()

    def _used(self, size: int) -> None:
        self.last_used = time.monotonic()
        self._count(size)


class SocketPipe:
    """Not an asyncio transport, which would drop a server's early reply when a write fails."""

    def __init__(self, connected: socket.socket) -> None:
        self._socket = connected
        self._loop = asyncio.get_running_loop()
        self._unbroken_reads = 0

    async def read(self) -> bytes:
        self._unbroken_reads += 1
        if self._unbroken_reads > 4:  # A fast server must not keep the loop to itself.
            self._unbroken_reads = 0
            await asyncio.sleep(0)
        while True:
            try:
                return self._socket.recv(READ_BYTES)
            except BlockingIOError:
                self._unbroken_reads = 0
                await self._readable()

    async def write(self, data: bytes) -> None:
        await self._loop.sock_sendall(self._socket, data)

    async def end(self) -> None:
        with suppress(OSError):
            self._socket.shutdown(socket.SHUT_WR)

    def is_quiet(self) -> bool:
        """Open, with nothing to read."""
        try:
            self._socket.recv(1, socket.MSG_PEEK)
        except OSError as error:
            return isinstance(error, BlockingIOError)
        return False

    def close(self) -> None:
        if (number := self._socket.fileno()) >= 0:
            self._loop.remove_reader(number)
            self._loop.remove_writer(number)
            self._socket.close()

    async def _readable(self) -> None:
        ready = asyncio.Event()
        self._loop.add_reader(self._socket.fileno(), ready.set)
        try:
            await ready.wait()
        finally:
            if (number := self._socket.fileno()) >= 0:
                self._loop.remove_reader(number)


class Rewound:
    """A pipe with bytes put back."""

    def __init__(self, pipe: Pipe, data: bytes) -> None:
        self._pipe, self._data = pipe, data

    async def read(self) -> bytes:
        data, self._data = self._data, b""
        return data or await self._pipe.read()

    async def write(self, data: bytes) -> None:
        await self._pipe.write(data)

    async def end(self) -> None:
        await self._pipe.end()


async def read_within(pipe: Pipe, seconds: float) -> bytes | None:
    try:
        async with asyncio.timeout(seconds) as limit:
            return await pipe.read()
    except TimeoutError:
        if not limit.expired():
            raise
        return None


async def stop(*tasks: asyncio.Task[Any]) -> None:
    for task in tasks:
        task.cancel()
    await asyncio.gather(*tasks, return_exceptions=True)


async def together(*jobs: Coroutine[Any, Any, None]) -> None:
    """Until all have finished, or one has failed."""
    tasks = [asyncio.create_task(job) for job in jobs]
    try:
        await asyncio.gather(*tasks)
    finally:
        await stop(*tasks)
