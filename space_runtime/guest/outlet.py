"""The way out: each connection to one of the guest's listeners becomes a stream to the node's gateway."""

import asyncio
import socket
import struct
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from space_runtime.guest.waiting import detach
from space_runtime.wire import Stream, WireError

Opener = Callable[..., Stream]

# With a narrow stream this stays within what the node takes on a stream that the guest opened.
_READ_BYTES = 128 * 1024
_LINGER_SECONDS = 2
_RESET_ON_CLOSE = struct.pack("ii", 1, 0)


class Listener:
    """`target` is the host and port that its clients mean. Without one they speak to it as a proxy."""

    def __init__(
        self,
        address: tuple[str, int],
        open_stream: Opener,
        accepted: Callable[[], None] = lambda: None,
        **target: Any,
    ) -> None:
        self._socket = listening_socket(address)
        self._open_stream = open_stream
        self._accepted = accepted
        self._target = target
        self._loop = asyncio.get_running_loop()
        self._watch()

    def close(self) -> None:
        self._accept()
        self._loop.remove_reader(self._socket)
        self._socket.close()

    def _watch(self) -> None:
        if self._socket.fileno() >= 0:
            self._loop.add_reader(self._socket, self._accept)

    def _accept(self) -> None:
        try:
            for _ in range(64):
                detach(self._serve(self._socket.accept()[0]))
                self._accepted()
        except (BlockingIOError, ConnectionError):
            pass
        except OSError:
            # Out of descriptors. The listener stays readable, so waiting on it would spin.
            self._loop.remove_reader(self._socket)
            self._loop.call_later(0.1, self._watch)

    async def _serve(self, client: socket.socket) -> None:
        with client, suppress(OSError):
            client.setblocking(False)
            client.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            try:
                with self._open_stream("gateway.connect", **self._target) as stream:
                    stream.narrow()
                    async with asyncio.TaskGroup() as both:
                        both.create_task(_outwards(client, stream))
                        both.create_task(_inwards(stream, client))
            except* (WireError, OSError):
                # A plain close would pass off half a download as the whole.
                client.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, _RESET_ON_CLOSE)


def listening_socket(address: tuple[str, int]) -> socket.socket:
    listener = socket.socket()
    try:
        listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        listener.bind(address)
        listener.listen(1024)
        listener.setblocking(False)
    except OSError:
        listener.close()
        raise
    return listener


async def _outwards(client: socket.socket, stream: Stream) -> None:
    loop = asyncio.get_running_loop()
    try:
        while data := await loop.sock_recv(client, _READ_BYTES):
            await stream.send(data)
        stream.end()
    except WireError:
        # Closing with unread input would reset the client before it has read why it was refused.
        with suppress(TimeoutError):
            async with asyncio.timeout(_LINGER_SECONDS):
                while await loop.sock_recv(client, _READ_BYTES):
                    await asyncio.sleep(0)


async def _inwards(stream: Stream, client: socket.socket) -> None:
    loop = asyncio.get_running_loop()
    async for data in stream:
        if isinstance(data, bytes):
            await loop.sock_sendall(client, data)
    client.shutdown(socket.SHUT_WR)
