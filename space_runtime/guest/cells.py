"""One piece of code, from its start to its end. It goes on when its caller leaves."""

import json
import time
from collections import deque

from space_runtime.guest.journal import OUTPUT_TAIL
from space_runtime.guest.output_log import STDERR, STDOUT
from space_runtime.guest.waiting import Changes
from space_runtime.wire import Message, Stream
from space_runtime.wire.framing import MAX_PAYLOAD

EVENT = 3
# More is dropped, so that a slow caller never holds up a cell, or its interruption.
_MOST_BYTES = {STDOUT: 4 * 1024 * 1024, STDERR: 4 * 1024 * 1024, EVENT: 24 * 1024 * 1024}
_MOST_EVENTS = 500
_MOST_VALUES = 1_000_000
_PIECE_BYTES = MAX_PAYLOAD - 1


class Cell:
    def __init__(self, args: Message, code: str) -> None:
        self.id: str = args["id"]
        self.args = args
        self.code = code
        self.started_at = time.time()
        self.error: Message | None = None
        # Why it is being stopped: `timeout` or `interrupt`.
        self.stopping: str | None = None
        self.outcome: Message | None = None
        self.changes = Changes()
        self.tail = bytearray()
        self.output_bytes = 0
        self.truncated = False
        self._room = dict(_MOST_BYTES)
        self._events = self._values = 0
        self._unsent: deque[bytearray] | None = deque()

    def write(self, source: int, data: bytes) -> None:
        self._remember(data)
        self.truncated |= len(data) > self._room[source]
        self._queue(source, data[: self._room[source]])

    def show(self, line: bytes, result: Message) -> None:
        self._remember(f"{result['data'].get('text/plain', '')}\n".encode(errors="replace"))
        too_many = self._events >= _MOST_EVENTS + bool(result.get("main"))  # The last value has a place.
        values = self._values + sum(map(line.count, b"[{,"))
        if too_many or len(line) >= self._room[EVENT] or values > _MOST_VALUES:
            self.truncated = True
        else:
            self._events, self._values = self._events + 1, values
            self._queue(EVENT, line + b"\n")

    def fail(self, name: str, message: str, traceback: str = "") -> None:
        self.error = {"type": "error", "name": name, "message": message, "traceback": traceback}

    def conclude(self) -> None:
        """Call this before reading `tail`, and then set the `outcome`."""
        if error := self.error:
            headline = f"{error['name']}: {error['message']}"
            text = (
                error["traceback"] if headline in error["traceback"] else f"{error['traceback']}\n{headline}"
            )
            self._remember(f"{text.strip()}\n".encode(errors="replace"))
            self._queue(EVENT, json.dumps(error).encode() + b"\n")

    def stop(self, why: str) -> None:
        self.stopping = self.stopping or why
        self.changes.announce()

    async def follow(self, stream: Stream) -> Message:
        unsent = self._unsent
        assert unsent is not None
        try:
            while True:
                await self.changes.until(lambda: unsent or self.outcome)
                if not unsent and self.outcome:
                    return self.outcome
                await stream.send(bytes(unsent.popleft()))
        finally:
            self._unsent = None

    def _remember(self, data: bytes) -> None:
        self.output_bytes += len(data)
        self.tail += data[-OUTPUT_TAIL:]
        del self.tail[:-OUTPUT_TAIL]

    def _queue(self, source: int, data: bytes) -> None:
        self._room[source] -= len(data)
        if (unsent := self._unsent) is None:
            return
        for start in range(0, len(data), _PIECE_BYTES):
            piece = data[start : start + _PIECE_BYTES]
            if unsent and unsent[-1][0] == source and len(unsent[-1]) + len(piece) <= MAX_PAYLOAD:
                unsent[-1] += piece
            else:
                unsent.append(bytearray([source]) + piece)
        self.changes.announce()
