"""Bytes on their way into a guest."""

from collections.abc import AsyncIterable, AsyncIterator, Callable
from typing import TypeVar

from sandboxes import guests
from sandboxes.models import Session
from sandboxes.replies import ANSWER_SECONDS, GuestStream
from space_runtime.wire import Message, WireError
from space_runtime.wire.channel import WINDOW

T = TypeVar("T")

Source = bytes | AsyncIterable[bytes]


async def _pieces(source: Source) -> AsyncIterator[bytes]:
    if isinstance(source, bytes):
        yield source
    else:
        async for piece in source:
            yield piece


class Upload:
    """A request body can be read only once, yet a pause may come just before it reaches the guest.

    A node takes less than a window before it says so, and that much is kept for the next attempt.
    """

    def __init__(self, source: Source) -> None:
        self._pieces = _pieces(source)
        self._kept: list[bytes] | None = []
        self._sent = 0

    async def send(self, stream: GuestStream) -> None:
        if self._kept is None:
            raise WireError("interrupted", "The upload can't be repeated.")
        for piece in self._kept:
            await stream.send(piece)
        async for piece in self._pieces:
            if self._kept is not None:
                self._kept.append(piece)
            await stream.send(piece)
            self._sent += len(piece)
            if self._sent > WINDOW:
                self._kept = None
        stream.end()


def upload(
    session: Session,
    op: str,
    args: Message,
    source: Source,
    check: Callable[[Message], T],
    seconds: float = ANSWER_SECONDS,
) -> T:
    body = Upload(source)

    async def talk(stream: GuestStream) -> T:
        try:
            await body.send(stream)
        except WireError as error:
            # A guest may answer without wanting the rest, such as the padding after an archive.
            if error.code != "closed":
                raise
        return await stream.reply(check, seconds)

    return guests.reach(session, op, args, talk)
