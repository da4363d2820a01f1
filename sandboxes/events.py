"""Writing a session's history."""

from datetime import timedelta
from typing import Any
from uuid import UUID

from django.db import transaction
from django.db.models import F
from django.dispatch import Signal
from django.utils import timezone

from sandboxes.limits import MAX_EVENTS
from sandboxes.models import Event, EventKind, Session
from sandboxes.replies import moment
from sandboxes.text import sentence
from space_runtime.wire import Message

_REPEAT_AFTER = timedelta(hours=6)

# Sent with `session`, `event` and its `kind` inside the transaction of `record`.
recorded = Signal()


@transaction.atomic
def record(
    session: Session,
    kind: EventKind,
    message: str,
    *,
    limit: str | None = None,
    snapshot: UUID | None = None,
    details: dict[str, Any] | None = None,
) -> None:
    if note_change(session):
        event = session.events.create(
            kind=kind, message=sentence(message), limit=limit, snapshot=snapshot, details=details or {}
        )
        _forget_oldest(session)
        recorded.send(Session, session=session, event=event, kind=kind)


def record_state(session: Session, kind: EventKind, message: str) -> None:
    """For what may come and go many times, and would push all other events out."""
    recent = session.events.filter(created_at__gte=timezone.now() - _REPEAT_AFTER)
    if not recent.filter(kind=kind, message=sentence(message)).exists():
        record(session, kind, message)


def note_change(session: Session) -> bool:
    """Tells those who poll its timeline. False if the session is gone."""
    return bool(Session.objects.filter(pk=session.pk).update(history_version=F("history_version") + 1))


def notices(status: Message) -> dict[str, Message]:
    return {f"{status['session']}:{each['id']}:{each['at']}": each for each in status.get("notices", [])}


def unrecorded(found: dict[str, Message]) -> dict[str, Message]:
    if not found:
        return {}
    known = set(Event.objects.filter(notice__in=found).values_list("notice", flat=True))
    return {key: notice for key, notice in found.items() if key not in known}


def record_notices(session: Session, status: Message) -> None:
    events = [
        Event(
            session=session,
            created_at=moment(notice["at"]),
            kind=EventKind.LIMIT,
            message=sentence(notice["message"]),
            limit=notice["limit"],
            notice=key,
        )
        for key, notice in unrecorded(notices(status)).items()
    ]
    if not events:
        return
    with transaction.atomic():
        if note_change(session):
            Event.objects.bulk_create(events, ignore_conflicts=True)
            _forget_oldest(session)
            for event in events:
                recorded.send(Session, session=session, event=event, kind=event.kind)


def _forget_oldest(session: Session) -> None:
    if oldest := list(session.events.order_by("-pk").values_list("pk", flat=True)[MAX_EVENTS:]):
        session.events.filter(pk__in=oldest).delete()
