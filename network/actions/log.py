"""Writes what a gateway reports. A batch costs one transaction and a few queries, whatever it holds."""

import math
from contextlib import suppress
from typing import Any
from uuid import UUID

from django.db import transaction
from django.db.models import F
from django.utils import timezone

from credentials import for_gateway
from network.limits import FOLD_WITHIN, MAX_LOG_BATCH, MAX_LOG_ENTRIES, MAX_PATH_LENGTH
from network.models import MAX_HOST_LENGTH, LogEntry, Outcome, Traffic
from sandboxes.events import note_change
from sandboxes.models import Session
from sandboxes.replies import moment
from sandboxes.signals import egress_counted
from sandboxes.text import sentence
from space_runtime.wire import Message

_ALIKE = ("protocol", "host", "port", "method", "path", "outcome", "reason", "status", "credential")
_MAX_MESSAGE_LENGTH = 500
_MAX_AMOUNT = 2**48


def take_in(session: Session, exchanges: list[Message], *, dropped: int = 0, traffic: int = 0) -> None:
    dropped = _amount(dropped) + len(exchanges[MAX_LOG_BATCH:])
    exchanges, traffic = exchanges[:MAX_LOG_BATCH], _amount(traffic)
    # One that began and ended within the batch is in it twice.
    latest = {str(exchange["id"])[:64]: exchange for exchange in exchanges}
    told = {name: _entry(session, exchange) for name, exchange in latest.items()}
    with transaction.atomic():
        if not (note_change(session) if told else Session.objects.filter(pk=session.pk).exists()):
            return
        if told:
            opened = session.network_log.exclude(open_as=None).filter(open_as__in=told)
            known = {str(row.open_as): row for row in opened}
            _write(session, told, known)
            answered = [
                name
                for name, entry in told.items()
                if _is_answered(entry) and not _is_answered(known.get(name))
            ]
            for_gateway.note_uses(session, [latest[name] for name in answered if told[name].credential])
        totals = {"bytes": F("bytes") + traffic, "unlisted": F("unlisted") + dropped}
        if not Traffic.objects.filter(session=session).update(**totals):
            Traffic.objects.create(session=session, bytes=traffic, unlisted=dropped)
    if traffic:
        egress_counted.send(Session, session=session, bytes=traffic)


def _is_answered(entry: LogEntry | None) -> bool:
    return entry is not None and (entry.status is not None or entry.ms is not None)


def _write(session: Session, told: dict[str, LogEntry], known: dict[str, LogEntry]) -> None:
    log = session.network_log
    since = min(entry.created_at for entry in told.values()) - FOLD_WITHIN
    recent = log.filter(created_at__gte=since, open_as=None).order_by("-created_at")[:MAX_LOG_BATCH]
    latest = {_likeness(row): row for row in reversed(recent)}
    rows: dict[int, LogEntry] = {}
    for name, entry in told.items():
        entry.pk = known[name].pk if name in known else None
        if entry.ms is None:
            entry.open_as = name
        elif entry.pk is None:
            earlier = latest.get(_likeness(entry))
            if earlier and abs(entry.created_at - earlier.created_at) <= FOLD_WITHIN:
                entry = _fold(earlier, entry)
            latest[_likeness(entry)] = entry
        rows[id(entry)] = entry
    changing = [field.name for field in LogEntry._meta.concrete_fields if not field.primary_key]
    LogEntry.objects.bulk_create(
        rows.values(), update_conflicts=True, unique_fields=["id"], update_fields=changing
    )
    for outcome in {entry.outcome for entry in told.values()}:
        alike = log.filter(outcome=outcome)
        if last := alike.order_by("-pk").values_list("pk", flat=True)[MAX_LOG_ENTRIES:].first():
            alike.filter(pk__lte=last).delete()


def _likeness(entry: LogEntry) -> tuple[Any, ...]:
    return tuple(getattr(entry, name) for name in _ALIKE)


def _fold(earlier: LogEntry, entry: LogEntry) -> LogEntry:
    earlier.count += 1
    earlier.sent += entry.sent
    earlier.received += entry.received
    earlier.last_at = max(earlier.last_at, entry.last_at)
    earlier.ms = max(earlier.ms or 0, entry.ms or 0)
    return earlier


def _entry(session: Session, exchange: Message) -> LogEntry:
    """The sandbox chose much of this."""
    at = min(moment(exchange["at"]), timezone.now())
    path = _text(exchange.get("path"), MAX_PATH_LENGTH)
    credential = None
    with suppress(ValueError):
        credential = UUID(str(exchange.get("credential")))
    return LogEntry(
        session=session,
        created_at=at,
        second=int(at.timestamp()),
        last_at=at,
        protocol=_text(exchange.get("protocol"), 16) or "",
        host=_text(exchange.get("host"), MAX_HOST_LENGTH) or "",
        port=_amount(exchange.get("port"), 65535) or None,
        method=_text(exchange.get("method"), 32),
        path=path and path.partition("?")[0].partition("#")[0],
        outcome=Outcome(exchange["outcome"]).value,
        reason=_text(exchange.get("reason"), 32),
        message=_text(exchange.get("message"), _MAX_MESSAGE_LENGTH),
        status=_amount(exchange.get("status"), 999) or None,
        credential=credential,
        sent=_amount(exchange.get("sent")),
        received=_amount(exchange.get("received")),
        ms=None if exchange.get("ms") is None else _amount(exchange["ms"]),
    )


def _text(value: object, most: int) -> str | None:
    return sentence(value)[:most] if isinstance(value, str) and value else None


def _amount(value: object, most: int = _MAX_AMOUNT) -> int:
    return round(min(max(value, 0), most)) if isinstance(value, int | float) and math.isfinite(value) else 0
