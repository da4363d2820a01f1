"""The guest's end of the link to the node. It outlives any one node: each sync frame starts a new channel."""

import asyncio
import os
from contextlib import suppress
from typing import Any

from space_runtime.wire import Channel, Handler, ProtocolError, Stream, WireError
from space_runtime.wire.framing import Decoder, Kind

_READ_BYTES = 64 * 1024


class NodeLink:
    """asyncio's own pipe transport would take an output that is also readable for a closed one."""

    def __init__(self, incoming: int, outgoing: int, handler: Handler) -> None:
        self.closed = asyncio.Event()
        self._incoming, self._outgoing = incoming, outgoing
        self._handler = handler
        self._loop = asyncio.get_running_loop()
        self._decoder = Decoder()
        self._channel: Channel | None = None
        self._unsent = bytearray()
        for fd in (incoming, outgoing):
            os.set_blocking(fd, False)
        self._loop.add_reader(incoming, self._read)

    def open(self, op: str, /, **args: Any) -> Stream:
        if not self._channel:
            raise WireError("interrupted", "The node went away.")
        return self._channel.open(op, **args)

    def _read(self) -> None:
        try:
            if not (data := os.read(self._incoming, _READ_BYTES)):
                self.closed.set()
            for frame in self._decoder.feed(data):
                if frame.kind is Kind.SYNC:
                    self._drop_channel()
                    self._write(frame.encode())
                    self._channel = Channel(self._write, dialer=False, handler=self._handler)
                elif self._channel:
                    self._channel.deliver(frame)
        except BlockingIOError:
            pass
        except ProtocolError:
            # The node will notice the silence, and sync again.
            self._drop_channel()
            self._decoder = Decoder()

    def _drop_channel(self) -> None:
        if self._channel:
            self._channel.close(WireError("interrupted", "The node went away."))
        self._channel = None

    def _write(self, data: bytes) -> None:
        if not self._unsent:
            # With whatever else this turn of the loop has to say: each write leaves the sandbox.
            self._loop.call_soon(self._flush_first)
        self._unsent += data

    def _flush_first(self) -> None:
        self._flush()
        if self._unsent:
            self._loop.add_writer(self._outgoing, self._flush_later)

    def _flush_later(self) -> None:
        self._flush()
        if not self._unsent:
            self._loop.remove_writer(self._outgoing)

    def _flush(self) -> None:
        with suppress(BlockingIOError):
            del self._unsent[: os.write(self._outgoing, self._unsent)]
