"""What lies next to a snapshot or a command in a session's history. Each look-up reads a few rows."""

from datetime import datetime, timedelta
from typing import Any
from uuid import UUID

from django.db.models import QuerySet

from sandboxes.access import events_of
from sandboxes.models import LEAPS, Session
from snapshots import command_text
from snapshots.lineage import Lineage
from snapshots.models import CommandRecord, Snapshot, Trigger

# The snapshot of a command's changes comes a little after its end, perhaps once the next has started.
_LATE = timedelta(seconds=2)
_LOOKED_AT = 50
_PASSES_LOOKED_AT = 1000


def next_in(rows: QuerySet[Any], field: str, time: datetime | None, *, later: bool) -> Any:
    """The nearest row after or before a time. With no time, the first or the last of all."""
    if time:
        rows = rows.filter(**{f"{field}__{'gt' if later else 'lt'}": time})
    return rows.order_by(field if later else f"-{field}").first()


def authors_of(snapshot: Snapshot) -> list[CommandRecord]:
    """The likeliest first."""
    records = snapshot.session.command_records.filter(command_id__in=snapshot.authors)
    return sorted(records, key=lambda record: snapshot.authors.index(str(record.command_id)))


def with_first_authors(
    session: Session, snapshots: list[Snapshot]
) -> list[tuple[Snapshot, CommandRecord | None]]:
    firsts = [next(iter(snapshot.authors), None) for snapshot in snapshots]
    records = session.command_records.filter(command_id__in=filter(None, firsts))
    by_id: dict[str | None, CommandRecord] = {str(record.command_id): record for record in records}
    return [(snapshot, by_id.get(first)) for snapshot, first in zip(snapshots, firsts, strict=True)]


def authored_by(record: CommandRecord) -> tuple[Snapshot, Snapshot] | None:
    """The first and the last snapshot that hold changes of this command."""
    rows = record.session.snapshots.filter(created_at__gte=record.started_at).order_by("created_at")
    during = rows.filter(created_at__lte=record.ended_at) if record.ended_at else rows
    after = rows.filter(created_at__gt=record.ended_at) if record.ended_at else rows.none()
    near = [*during[:_LOOKED_AT], *during.reverse()[:_LOOKED_AT], *after[:_LOOKED_AT]]
    found = sorted(
        (each for each in near if str(record.command_id) in each.authors), key=lambda each: each.created_at
    )
    return (found[0], found[-1]) if found else None


def just_before(record: CommandRecord) -> Snapshot | None:
    """The last snapshot on the command's own branch that holds nothing of it."""
    session, start = record.session, record.started_at
    found: Snapshot | None = next_in(session.snapshots.all(), "created_at", start, later=False)
    late = session.snapshots.filter(trigger=Trigger.COMMAND, created_at__range=(start, start + _LATE))
    for snapshot in late.order_by("created_at")[:_LOOKED_AT]:
        authors = authors_of(snapshot)
        if not authors or any(author.started_at >= start for author in authors):
            break
        found = snapshot
    if found is None:
        return None
    # After a rewind the newest snapshot is the one that it left behind, not the one that it went on from.
    rewinds = events_of(session).filter(kind__in=LEAPS, created_at__range=(found.created_at, start))
    if (rewind := rewinds.first()) and rewind.snapshot:
        return session.snapshots.filter(pk=rewind.snapshot).first()
    return found


def last_pass(failure: CommandRecord) -> CommandRecord | None:
    """When the same command last ended well, on the way to this one."""
    session, wanted = failure.session, failure.command
    read = command_text.reader(session.tenant)
    on_the_way = Lineage(session).during("started_at", failure.started_at)
    passes = session.command_records.filter(on_the_way, exit_code=0)
    latest = passes.order_by("-started_at")[:_PASSES_LOOKED_AT]
    return next((each for each in latest.iterator(100) if read(each.sealed_command) == wanted), None)


def changes_text(snapshot: Snapshot) -> bool:
    """Running a test leaves caches behind, which don't count. Until it is counted, any author will do."""
    if not (changed := snapshot.changed):
        return bool(snapshot.authors)
    return bool(changed["added"] or changed["removed"]) and not changed.get("only_caches")


def last_change(snapshot: Snapshot) -> Snapshot | None:
    """It, or its nearest ancestor, that changed lines of text."""
    earlier = snapshot.session.snapshots.filter(created_at__lte=snapshot.created_at).order_by("-created_at")
    known: dict[UUID | None, Snapshot] = {each.pk: each for each in earlier[:_LOOKED_AT]}
    found: Snapshot | None = snapshot
    while found and not changes_text(found):
        found = known.get(found.parent)
    return found
