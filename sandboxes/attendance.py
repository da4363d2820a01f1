"""While a client is reading a one-off session's output, the reconciler must not destroy the session."""

import threading
import weakref
from contextlib import ExitStack, suppress
from uuid import UUID

from sandboxes import links
from sandboxes.models import Session
from space_runtime.wire import WireError

RELAY_OP = "relay.attend"


class Attendance:
    """It lasts for as long as anyone holds it."""

    relayed_over: links.Link | None = None


_attendances: weakref.WeakValueDictionary[UUID, Attendance] = weakref.WeakValueDictionary()
_lock = threading.Lock()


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


def is_attended(session_id: UUID) -> bool:
    return session_id in _attendances
