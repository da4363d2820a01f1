"""One side of an HTTP/1.1 conversation. All that is sent is written anew by h11, never copied."""

import asyncio
from collections.abc import Awaitable, Callable

import h11

from space_runtime.node.gateway import limits
from space_runtime.node.gateway.pipes import Pipe, Rewound, read_within

_EVENTS_PER_TURN = 64


class Peer:
    def __init__(self, pipe: Pipe, role: type[h11.CLIENT] | type[h11.SERVER]) -> None:
        self.pipe = pipe
        self.http = h11.Connection(role, max_incomplete_event_size=limits.MAX_HEAD_BYTES)
        self.bytes_read = 0
        self._queued: list[bytes] = []
        self._events = 0

    async def receive(
        self, before_waiting: Callable[[], Awaitable[None]] | None = None, patience: float | None = None
    ) -> h11.Event | None:
        """None if nothing came for `patience` seconds."""
        self._events += 1
        if self._events % _EVENTS_PER_TURN == 0:  # One read may hold thousands of tiny chunks.
            await asyncio.sleep(0)
        while (event := self.http.next_event()) is h11.NEED_DATA:
            if before_waiting:
                await before_waiting()
            data = await (self.pipe.read() if patience is None else read_within(self.pipe, patience))
            if data is None:
                return None
            self.bytes_read += len(data)
            self.http.receive_data(data)
        assert isinstance(event, h11.Event)
        return event

    def queue(self, *events: h11.Event) -> None:
        for event in events:
            self._queued += self.http.send_with_data_passthrough(event) or ()

    async def flush(self) -> None:
        if self._queued:
            data, self._queued = b"".join(self._queued), []
            await self.pipe.write(data)

    async def send(self, *events: h11.Event) -> None:
        self.queue(*events)
        await self.flush()

    def start_next(self) -> bool:
        """Whether the connection can carry another request."""
        if done := self.http.our_state is h11.DONE and self.http.their_state is h11.DONE:
            self.http.start_next_cycle()
        return done

    def switched(self) -> Pipe:
        """What follows a CONNECT or an upgrade."""
        return Rewound(self.pipe, self.http.trailing_data[0])
