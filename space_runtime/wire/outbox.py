"""Frames on their way to a websocket."""

import asyncio
from collections import deque

from space_runtime.wire.framing import MAX_PAYLOAD


class Outbox:
    """Frames that wait together leave in one message, since a message costs far more than a small frame."""

    def __init__(self) -> None:
        self._frames: deque[bytes] = deque()
        self._filled = asyncio.Event()

    def put(self, frame: bytes) -> None:
        self._frames.append(frame)
        self._filled.set()

    async def take(self) -> bytes:
        while not self._frames:
            self._filled.clear()
            await self._filled.wait()
        taken = [self._frames.popleft()]
        room = MAX_PAYLOAD - len(taken[0])
        while self._frames and (room := room - len(self._frames[0])) >= 0:
            taken.append(self._frames.popleft())
        return b"".join(taken)
