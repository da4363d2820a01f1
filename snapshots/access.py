"""The one place where an id from outside becomes a snapshot."""

from datetime import datetime
from uuid import UUID

from django.db.models import QuerySet

from sandboxes.access import visible_sessions
from sandboxes.models import Session
from snapshots.models import AUTOMATIC, Bisection, CommandRecord, Snapshot
from tenants import keys
from tenants.errors import NotFound
from tenants.models import Member
from tenants.rights import Right


def snapshots_of(
    session: Session,
    *,
    triggers: list[str] | None = None,
    named: bool | None = None,
    memory: bool | None = None,
    since: datetime | None = None,
    until: datetime | None = None,
) -> QuerySet[Snapshot]:
    """Newest first."""
    wanted = {
        "trigger__in": triggers,
        "has_memory": memory,
        "created_at__gte": since,
        "created_at__lte": until,
    }
    rows = session.snapshots.filter(**{name: value for name, value in wanted.items() if value is not None})
    if named is not None:
        rows = rows.exclude(name="") if named else rows.filter(name="")
    return rows.order_by("-created_at", "-pk")


def landmarks_of(session: Session) -> QuerySet[Snapshot]:
    """Those that someone caused or named, without the thousands that are taken automatically."""
    return snapshots_of(session).exclude(trigger__in=AUTOMATIC, name="")


def access_command(session: Session, command_id: UUID) -> CommandRecord:
    """From the history of a session that the caller may read."""
    if record := session.command_records.filter(command_id=command_id).first():
        return record
    raise NotFound("No such command. It may have expired.")


def access_snapshot(member: Member, snapshot_id: UUID, *, need: Right) -> Snapshot:
    """Another tenant's snapshot looks like a missing one."""
    visible = Snapshot.objects.filter(session__in=visible_sessions(member))
    snapshot = visible.select_related("session__tenant", "session__node").filter(pk=snapshot_id).first()
    if snapshot is None:
        raise NotFound("No such snapshot.")
    member.require(need)
    keys.admit(member, need)
    return snapshot


def bisections_of(session: Session) -> QuerySet[Bisection]:
    """Newest first."""
    return session.bisections.defer("line").order_by("-created_at", "-pk")


def access_bisection(member: Member, bisection_id: UUID, *, need: Right) -> Bisection:
    """Another tenant's bisection looks like a missing one."""
    visible = Bisection.objects.filter(session__in=visible_sessions(member)).defer("line")
    bisection = visible.select_related("session__tenant").filter(pk=bisection_id).first()
    if bisection is None:
        raise NotFound("No such bisection.")
    member.require(need)
    keys.admit(member, need)
    return bisection
