"""A one-off session is not destroyed while a client reads its output, or may yet come for it."""

import threading
import time
import weakref
from contextlib import ExitStack, suppress
from uuid import UUID

from sandboxes import links
from sandboxes.models import Session
from space_runtime.wire import WireError

RELAY_OP = "relay.attend"
RESULT_SECONDS = 300


class Attendance:
    """It lasts for as long as anyone holds it."""

    relayed_over: links.Link | None = None


_attendances: weakref.WeakValueDictionary[UUID, Attendance] = weakref.WeakValueDictionary()
_lock = threading.Lock()
_unclaimed_since: dict[UUID, float] = {}


def attend(session: Session) -> Attendance:
    attendance, link = attend_here(session.pk), links.find(session.node_id)
    if session.one_off and link and link.relayed and attendance.relayed_over is not link:
        attendance.relayed_over, streams, name = link, ExitStack(), str(session.pk)

        def tell() -> None:
            with suppress(WireError):
                streams.enter_context(link.channel.open(RELAY_OP, session=name))

        link.soon(tell)
        weakref.finalize(attendance, link.soon, streams.close)
    return attendance


def attend_here(session_id: UUID) -> Attendance:
    with _lock:
        return _attendances.setdefault(session_id, Attendance())


def is_abandoned(session_id: UUID) -> bool:
    """Of one whose command has ended: nobody is reading, and its result has waited long enough."""
    now = time.monotonic()
    with _lock:
        for old in [pk for pk, since in _unclaimed_since.items() if now - since > 2 * RESULT_SECONDS]:
            del _unclaimed_since[old]
        since = _unclaimed_since.setdefault(session_id, now)
    return now - since >= RESULT_SECONDS and session_id not in _attendances
