"""The commands that a session has run, whether or not its sandbox still knows of them."""

from datetime import datetime
from itertools import islice

from django.db.models import Q, QuerySet

from sandboxes import vaults
from sandboxes.models import Session
from snapshots import command_text
from snapshots.models import CommandRecord, Snapshot

# The database can't search sealed text, so a search names its matches one by one.
MAX_MATCHES = 20_000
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
    if failed is not None:
        rows = rows.filter(Q(exit_code__gt=0) if failed else ~Q(exit_code__gt=0))
    rows = rows.order_by("-started_at", "-pk")
    if words := search.casefold().split():
        read = command_text.reader(session.tenant)
        texts = (
            (pk, read(text).casefold()) for pk, text in rows.values_list("pk", "sealed_command").iterator()
        )
        found = (pk for pk, text in texts if all(word in text for word in words))
        rows = rows.filter(pk__in=list(islice(found, MAX_MATCHES)))
    return rows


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
