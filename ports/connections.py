"""A TCP connection into a session, from the server's loop, which the nodes' links share."""

from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager
from enum import Enum
from functools import partial

from sandboxes import guests, links
from sandboxes.failures import explain_code, interrupted
from sandboxes.models import PauseReason, Session, State
from sandboxes.replies import GuestStream, malformed
from sandboxes.text import sentence
from sandboxes.threads import in_thread
from space_runtime.wire import Message, WireError
from tenants.errors import NotFound, SpaceError, Unavailable

_FAILURES_INSIDE = ("not_listening", "no_sshd", "reset")
_NOT_NOW = (*guests.NOT_REACHED, "interrupted", links.NODE_AWAY)
_CUT_SHORT = (*_NOT_NOW, "cancelled", "closed")
# Nobody chose these pauses.
_ASLEEP = (PauseReason.IDLE, PauseReason.SHUTDOWN)


class Waking(Enum):
    ALWAYS = "always"
    IF_ASLEEP = "if asleep"
    NEVER = "never"


class Connection:
    def __init__(self, stream: GuestStream) -> None:
        self._stream = stream

    async def read(self) -> bytes:
        """Empty once the server has sent everything. It may still be listening."""
        with _explained():
            item = await self._stream.receive(None)
            if item == {"type": "eof"}:
                return b""
            if not item or not isinstance(item, bytes):
                raise malformed("a connection's bytes")
            return item

    async def write(self, data: bytes) -> bool:
        """False if the connection is over. `read` has what the server sent before, and then the reason."""
        try:
            await self._stream.send(data, None)
        except WireError:
            return False
        return True

    def write_eof(self) -> None:
        self._stream.end()

    async def finished(self) -> None:
        """After the last `read`: returns once the server has been given all that was written."""
        with _explained():
            await self._stream.receive(None)


@asynccontextmanager
async def connect(session: Session, op: str, args: Message, waking: Waking) -> AsyncIterator[Connection]:
    with _explained():
        stream = await _at_once(session, op, args) or await in_thread(
            partial(_after_waking, session, op, args, waking)
        )
    try:
        yield Connection(stream)
    finally:
        stream.close()


async def _at_once(session: Session, op: str, args: Message) -> GuestStream | None:
    """The usual case, with no thread and no database."""
    link = links.find(session.node_id)
    if link is None or session.state != State.RUNNING:
        return None
    try:
        return await _connected(guests.open_stream(link, session, op, args))
    except WireError as error:
        if error.code in _NOT_NOW:
            return None
        raise


def _after_waking(stale: Session, op: str, args: Message, waking: Waking) -> GuestStream:
    session = Session.objects.filter(pk=stale.pk).first()
    if session is None:
        raise NotFound("No such session.")
    wake = waking is Waking.ALWAYS or (waking is Waking.IF_ASLEEP and session.pause_reason in _ASLEEP)
    try:
        return guests.reach(session, op, args, _connected, wake=wake, reads_only=True, keep_open=True)
    except SpaceError as error:
        if error.code == "paused":
            raise Unavailable(
                "The session is paused. Someone who works in it can resume it.", code="paused"
            ) from None
        raise


async def _connected(stream: GuestStream) -> GuestStream:
    try:
        if await stream.receive() != {"type": "connected"}:
            raise malformed("a connection's first message")
    except BaseException as error:
        stream.close()
        if isinstance(error, WireError) and error.code in _FAILURES_INSIDE:
            raise _explain(error) from None
        raise
    return stream


@contextmanager
def _explained() -> Iterator[None]:
    try:
        yield
    except WireError as error:
        raise _explain(error) from None


def _explain(error: WireError) -> SpaceError:
    if error.code in _FAILURES_INSIDE:
        return SpaceError(sentence(error.message), code=error.code, status=502)
    if error.code in _CUT_SHORT:
        return interrupted("The session was paused, rewound or deleted, or its node went away.")
    return explain_code(error.code, error.message)
