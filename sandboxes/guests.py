"""Reaching a session's guest, whatever state the session is in or is just leaving."""

import time
from collections.abc import Awaitable, Callable, Iterator
from typing import Any, TypeVar

from sandboxes import bursts, lifecycle, links, settling
from sandboxes.actions.sessions import resume_session
from sandboxes.failures import explain, explain_code, interrupted
from sandboxes.links import Link
from sandboxes.models import Session, State
from sandboxes.replies import ANSWER_SECONDS, GuestStream
from space_runtime.wire import Message, WireError
from tenants import keys
from tenants.errors import Conflict

T = TypeVar("T")

NOT_REACHED = ("not_running", "unknown_session")
# Each further attempt means that yet another pause came between waking the session and reaching it.
_WAKES = 20
# A running sandbox is out of reach while its node remakes the link to its guest.
_RELINK_SECONDS = 30
_FIRST_WAIT_SECONDS = 0.02
_LONGEST_WAIT_SECONDS = 1


def open_stream(link: Link, session: Session, op: str, args: Message) -> GuestStream:
    """On the link's loop."""
    # A command waits a moment for the snapshot of the one before it, if there is to be one.
    wait = bool(session.rolling.interval)
    stream = link.channel.open("session.guest", session=str(session.pk), op=op, args=args, wait=wait)
    return GuestStream(link, stream)


def reach(
    session: Session,
    op: str,
    args: Message,
    talk: Callable[[GuestStream], Awaitable[T]],
    *,
    wake: bool = True,
    reads_only: bool = False,
    keep_open: bool = False,
) -> T:
    """Run `talk` on a new stream. It runs again if the guest was not reached, or if it only reads."""

    async def attempt(link: Link) -> T:
        stream = open_stream(link, session, op, args)
        try:
            result = await talk(stream)
        except BaseException:
            stream.close()
            raise
        if not keep_open:
            stream.close()
        return result

    harmless = (*NOT_REACHED, "interrupted", links.NODE_AWAY) if reads_only else NOT_REACHED
    for number in _attempts(session):
        keys.require(session.tenant)
        if number or session.state != State.RUNNING:
            (resume_session if wake else _require_running)(session)
        try:
            link = links.wait_for(session.node_id)
        except WireError as error:
            raise explain(error, session) from None
        bursts.note(session.pk, op)
        try:
            return link.run(attempt(link))
        except WireError as error:
            if error.code not in harmless:
                raise explain(error, session, safe_to_repeat=False) from None
    raise interrupted("The session was paused again each time that it was woken.")


def _attempts(session: Session) -> Iterator[int]:
    """Counts them. While the session just runs on, each waits longer than the last."""
    number = wakes = 0
    running_since, wait, deadline = None, 0.0, 0.0
    while wakes <= _WAKES:
        yield number
        number += 1
        if session.state_changed_at != running_since:
            wakes += 1
            running_since, wait = session.state_changed_at, _FIRST_WAIT_SECONDS
            deadline = time.monotonic() + _RELINK_SECONDS
        elif time.monotonic() >= deadline:
            raise explain_code("unresponsive", "The sandbox runs, but can't be reached. A rewind may help.")
        else:
            time.sleep(wait)
            wait = min(2 * wait, _LONGEST_WAIT_SECONDS)


def call(
    session: Session,
    op: str,
    args: Message,
    check: Callable[[Message], T],
    *,
    seconds: float = ANSWER_SECONDS,
    **options: Any,
) -> T:
    return reach(session, op, args, lambda stream: stream.reply(check, seconds), **options)


def _require_running(session: Session) -> None:
    with lifecycle.exclusively(session):
        settling.settle_unless_paused(session)
    if session.state != State.RUNNING:
        raise Conflict("The session is paused, and this call does not wake it.", code="paused")
