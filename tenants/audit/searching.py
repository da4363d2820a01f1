"""Finding and exporting entries."""

import json
from collections.abc import Iterable, Iterator
from contextlib import suppress
from datetime import datetime
from typing import Any
from uuid import UUID

from django.db.models import Max, Q, QuerySet

from tenants.audit.chain import published, record
from tenants.models import AuditEntry, Member
from tenants.rights import Right
from tenants.spreadsheets import csv_lines

_BATCH = 1000
_COLUMNS = (
    *("number", "at", "actor_kind", "actor_id", "actor_name", "key_id", "address", "action"),
    *("target_kind", "target_id", "target_name", "details", "digest"),
)


def find_entries(
    member: Member,
    *,
    action: str = "",
    actor: str = "",
    target: str = "",
    address: str = "",
    since: datetime | None = None,
    until: datetime | None = None,
) -> QuerySet[AuditEntry]:
    member.require(Right.MANAGE)
    conditions = [Q(tenant_id=member.tenant_id)]
    if action := action.lower().rstrip(".*"):
        conditions.append(Q(action=action) | Q(action__startswith=f"{action}."))
    if actor:
        named = Q(actor_name__icontains=actor) | Q(actor_kind=actor.lower())
        conditions.append(Q(actor_id=found) | Q(key_id=found) if (found := _as_id(actor)) else named)
    if target:
        conditions.append(
            Q(target_id=found) if (found := _as_id(target)) else Q(target_name__icontains=target)
        )
    exact = {"address": address, "at__gte": since, "at__lt": until}
    return AuditEntry.objects.filter(*conditions, **{name: value for name, value in exact.items() if value})


def _as_id(text: str) -> str | None:
    with suppress(ValueError):
        return str(UUID(text))
    return None


def oldest_first(entries: QuerySet[AuditEntry]) -> Iterator[AuditEntry]:
    """Those that exist now, in short queries: a slow reader must not hold the database open."""
    last, after = entries.aggregate(last=Max("number"))["last"] or 0, 0
    while batch := list(entries.filter(number__gt=after, number__lte=last).order_by("number")[:_BATCH]):
        yield from batch
        after = batch[-1].number


def export_entries(member: Member, format: str, **filters: Any) -> Iterator[bytes]:
    entries = find_entries(member, **filters)
    record(member.tenant, "audit.exported", format=format, **filters)
    return (_as_csv if format == "csv" else _as_json_lines)(oldest_first(entries))


def _as_csv(entries: Iterable[AuditEntry]) -> Iterator[bytes]:
    rows = ({**vars(entry), "at": entry.at.isoformat()} for entry in entries)
    return csv_lines(_COLUMNS, ([row[column] for column in _COLUMNS] for row in rows))


def _as_json_lines(entries: Iterable[AuditEntry]) -> Iterator[bytes]:
    lines: list[str] = []
    for entry in entries:
        lines.append(json.dumps(published(entry)) + "\n")
        if len(lines) == _BATCH:
            yield "".join(lines).encode()
            lines.clear()
    yield "".join(lines).encode()
