"""Back-pressure for one TCP connection, whether it carries HTTP or a websocket."""

import asyncio
from collections import deque
from collections.abc import Mapping
from typing import Any

Message = Mapping[str, Any]

_INBOX_BYTES = 256 * 1024
_MESSAGE_OVERHEAD = 256  # So that a flood of empty messages fills the inbox too.


class Outflow:
    """A Twisted producer: the transport pauses it while its write buffer is full."""

    def __init__(self, transport: Any, patience: float) -> None:
        self._transport = transport
        self._patience = patience
        self._drained = asyncio.Event()
        self._drained.set()
        self._deadline: asyncio.TimerHandle | None = None
        transport.registerProducer(self, True)

    @property
    def blocked(self) -> bool:
        return not self._drained.is_set()

    async def drain(self) -> None:
        """Returns once the peer has taken what was written, or is gone."""
        await self._drained.wait()

    def pauseProducing(self) -> None:
        self._drained.clear()
        if self._deadline is None:
            loop = asyncio.get_running_loop()
            self._deadline = loop.call_later(self._patience, self._transport.abortConnection)

    def resumeProducing(self) -> None:
        self._drained.set()
        if self._deadline is not None:
            self._deadline.cancel()
            self._deadline = None

    stopProducing = resumeProducing


class Inbox:
    """Messages for the application. While it is full the socket isn't read, so the sender waits."""

    def __init__(self, transport: Any) -> None:
        self._transport = transport
        self._messages: deque[Message] = deque()
        self._bytes = 0
        self._arrived = asyncio.Event()
        self.full = False

    @property
    def empty(self) -> bool:
        return not self._messages

    def put_nowait(self, message: Message) -> None:
        self._messages.append(message)
        self._bytes += _size(message)
        self._arrived.set()
        if self._bytes > _INBOX_BYTES and not self.full:
            self.full = True
            self._transport.pauseProducing()

    async def get(self) -> Message:
        while not self._messages:
            self._arrived.clear()
            await self._arrived.wait()
        if self._messages[0]["type"].endswith(".disconnect"):
            return self._messages[0]  # It stays, for whoever asks next.
        message = self._messages.popleft()
        self._bytes -= _size(message)
        if self.full and self._bytes <= _INBOX_BYTES // 2:
            self.full = False
            self._transport.resumeProducing()
        return message


def _size(message: Message) -> int:
    return _MESSAGE_OVERHEAD + len(message.get("body") or message.get("bytes") or message.get("text") or "")
