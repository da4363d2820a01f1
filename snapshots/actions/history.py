"""The commands that a session has run, whether or not its sandbox still knows of them."""

from datetime import datetime

from django.db.models import Q, QuerySet

from sandboxes import vaults
from sandboxes.models import Session
from snapshots.models import CommandRecord, Snapshot

_MAX_AUTHORED = 100


def commands_of(
    session: Session,
    *,
    search: str = "",
    source: str | None = None,
    failed: bool | None = None,
    since: datetime | None = None,
    until: datetime | None = None,
) -> QuerySet[CommandRecord]:
    """Newest first. Each word of `search` must be in the command."""
    wanted = {"source": source, "started_at__gte": since, "started_at__lte": until}
    rows = session.command_records.filter(**{name: value for name, value in wanted.items() if value})
    for word in search.split():
        rows = rows.filter(command__icontains=word)
    if failed is not None:
        rows = rows.filter(Q(exit_code__gt=0) if failed else ~Q(exit_code__gt=0))
    return rows.order_by("-started_at", "-pk")


def output_of(record: CommandRecord) -> bytes:
    """Its last 64 KiB, with standard output and standard error as they came."""
    if record.output is None:
        return b""
    with vaults.reading():
        return vaults.session_vault(record.session).read_bytes(record.output)


def authored_by(record: CommandRecord) -> list[Snapshot]:
    """The snapshots that may hold its changes, oldest first."""
    later = record.session.snapshots.filter(created_at__gte=record.started_at).order_by("created_at")
    return list(later.filter(authors__icontains=str(record.command_id))[:_MAX_AUTHORED])
