"""The node's end of the one byte stream into a sandbox.

It is a pair of named pipes that the sandbox holds open in both directions. So the guest never sees
them end, and a restarted node just opens them again.
"""

import asyncio
import logging
import os
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any, BinaryIO

from space_runtime.node.backends.base import Stdio
from space_runtime.wire import GUEST_PROTOCOL, Channel, Handler, Message, ProtocolError, Stream, WireError
from space_runtime.wire.channel import NARROW_WINDOW, WINDOW
from space_runtime.wire.framing import MAX_PAYLOAD, PADDING, Frame, Kind

log = logging.getLogger(__name__)

MAX_STREAMS = 128
# The guest's own streams: the gateway's connections, those that it is refusing, and names being looked up.
MAX_GUEST_STREAMS = 320
GUEST_WINDOW = 192 * 1024

# More than every stream's window together: the guest is granting credit for what it has not read.
_MAX_UNSENT = (MAX_STREAMS + 32) * WINDOW + MAX_GUEST_STREAMS * (NARROW_WINDOW + MAX_PAYLOAD)
_COSTLY_SECONDS = 0.002
_REST_FACTOR = 10


@contextmanager
def new_pipes(folder: Path) -> Iterator[Stdio]:
    """The sandbox's ends, to hand to a backend."""
    with ExitStack() as stack:
        ends = []
        for name in Stdio._fields:
            os.mkfifo(folder / name, 0o600)
            ends.append(os.open(folder / name, os.O_RDWR))
            stack.callback(os.close, ends[-1])
        yield Stdio(*ends)


def open_complaints(folder: Path) -> BinaryIO:
    """Holds what a sandbox that did not start wrote to its standard error. A pipe, so it is bounded."""
    return os.fdopen(os.open(folder / "stderr", os.O_RDONLY | os.O_NONBLOCK), "rb", 0)


class GuestLink(asyncio.Protocol):
    """Good for one connection: from `connect` to `close`, or until the guest breaks the protocol."""

    def __init__(self, handler: Handler | None = None, rouse: Callable[[], None] = lambda: None) -> None:
        self._rouse = rouse
        self._writes = 0
        self._sync = Frame(Kind.SYNC, 0, os.urandom(16)).encode()
        self._unsynced: bytes | None = b""
        self._channel = Channel(
            self._write,
            dialer=True,
            handler=handler,
            max_incoming=MAX_GUEST_STREAMS,
            incoming_window=GUEST_WINDOW,
        )
        self._reader: asyncio.ReadTransport | None = None
        self._writer: asyncio.WriteTransport | None = None

    @property
    def broken(self) -> bool:
        return self._channel.error is not None

    async def connect(self, folder: Path, timeout: float, **hello: Any) -> None:
        loop = asyncio.get_running_loop()
        try:
            incoming = os.fdopen(os.open(folder / "stdout", os.O_RDONLY | os.O_NONBLOCK), "rb", 0)
            self._reader, _ = await loop.connect_read_pipe(lambda: self, incoming)
            outgoing = os.fdopen(os.open(folder / "stdin", os.O_WRONLY | os.O_NONBLOCK), "wb", 0)
            self._writer, _ = await loop.connect_write_pipe(asyncio.Protocol, outgoing)
            self._write(PADDING + self._sync)
            version = (await self.ask("hello", timeout, **hello)).get("protocol")
            if not isinstance(version, int) or not 1 <= version <= GUEST_PROTOCOL:
                raise WireError("unresponsive", "The sandbox's guest is newer than this node.")
        except (OSError, WireError) as error:
            self.close(error if isinstance(error, WireError) else _died())
            raise self._channel.error or error from None

    def open(self, op: str, /, **args: Any) -> Stream:
        return self._channel.open(op, **args)

    async def ask(self, op: str, timeout: float, /, **args: Any) -> Message:
        return (await self.ask_last(op, timeout, **args))[0]

    async def ask_last(self, op: str, timeout: float, /, **args: Any) -> tuple[Message, bool]:
        """Also says whether the question is still the last thing that was sent."""
        try:
            async with asyncio.timeout(timeout):
                with self.open(op, **args) as stream:
                    writes = self._writes
                    return await stream.reply(), writes == self._writes
        except TimeoutError:
            raise WireError(
                "unresponsive", f"The sandbox did not answer within {timeout:g} seconds."
            ) from None

    def close(self, error: WireError) -> None:
        self._channel.close(error)
        if self._reader:
            self._reader.close()
        if self._writer and not self._writer.is_closing():
            self._writer.abort()

    def data_received(self, data: bytes) -> None:
        if self._unsynced is not None:
            skipped, found, data = (self._unsynced + data).partition(self._sync)
            self._unsynced = None if found else skipped[-len(self._sync) :]
        began = time.thread_time()
        try:
            self._channel.feed(data)
        except ProtocolError as error:
            log.warning("A guest broke the protocol: %s", error)
            self.close(WireError("interrupted", "The link to the sandbox broke."))
        if (spent := time.thread_time() - began) > _COSTLY_SECONDS and self._reader:
            # A flood of tiny frames would otherwise take the loop that all sessions share.
            self._reader.pause_reading()
            asyncio.get_running_loop().call_later(_REST_FACTOR * spent, self._reader.resume_reading)

    def connection_lost(self, exc: Exception | None) -> None:
        self.close(_died())

    def _write(self, data: bytes) -> None:
        if self._writer and not self._writer.is_closing():
            self._writes += 1
            self._writer.write(data)
            self._rouse()
            if self._writer.get_write_buffer_size() > _MAX_UNSENT:
                error = WireError("interrupted", "The sandbox stopped reading.")
                asyncio.get_running_loop().call_soon(self.close, error)


def _died() -> WireError:
    return WireError("sandbox_died", "The sandbox stopped unexpectedly.")
