"""A tenant at a glance: its sessions, how busy they were, and what went wrong."""

from dataclasses import dataclass
from datetime import datetime, timedelta
from uuid import UUID

from django.db.models import Count, Q
from django.utils import timezone

from dashboard.activity import Step, activity
from dashboard.periods import Period
from sandboxes.access import visible_sessions
from sandboxes.models import Event, EventKind, PauseReason, Session, State
from snapshots.models import CommandRecord
from tenants.models import Member
from tenants.rights import Right

MOST_LISTED = 5
_RECENT_EVENTS = 200
_WORRYING_EVENTS = (EventKind.LIMIT, EventKind.FILES_LOST, EventKind.FAILED)
_WORRYING_PAUSES = (PauseReason.START_FAILED, PauseReason.STOPPED)


@dataclass(frozen=True)
class Concern:
    session: UUID
    name: str
    at: datetime
    message: str


@dataclass(frozen=True)
class Overview:
    range: str
    step_seconds: int
    # How many are in each state, and the `total`.
    sessions: dict[str, int]
    activity: list[Step]
    attention: list[Concern]
    failures: list[CommandRecord]


def default_range(member: Member) -> str:
    """A day of hours would squeeze a newcomer's first minutes into one bar."""
    older = visible_sessions(member).filter(created_at__lt=timezone.now() - timedelta(hours=1))
    return "day" if older.exists() else "hour"


def overview(member: Member, period: Period) -> Overview:
    member.require(Right.READ)
    sessions = visible_sessions(member).order_by()
    counts = dict.fromkeys(State.values, 0) | dict(sessions.values_list("state").annotate(Count("pk")))
    failures = CommandRecord.objects.filter(
        session__in=sessions, exit_code__gt=0, started_at__gte=period.since
    )
    return Overview(
        range=period.name,
        step_seconds=period.steps.step,
        sessions=counts | {"total": sum(counts.values())},
        activity=activity(member, period),
        attention=_attention(member, period),
        failures=list(failures.select_related("session").order_by("-started_at")[:MOST_LISTED]),
    )


def _attention(member: Member, period: Period) -> list[Concern]:
    """One for each session. What is wrong now comes first, however long ago it began."""
    sessions = visible_sessions(member)
    stuck = Q(state=State.PAUSED, pause_reason__in=_WORRYING_PAUSES) | Q(snapshot_problem__gt="")
    found = {
        session.pk: _concern(session)
        for session in sessions.filter(stuck).order_by("-state_changed_at")[:MOST_LISTED]
    }
    events = Event.objects.filter(
        session__in=sessions.order_by(), kind__in=_WORRYING_EVENTS, created_at__gte=period.since
    )
    newest = events.order_by("-created_at").values_list("session", "session__name", "created_at", "message")
    for row in newest[:_RECENT_EVENTS]:
        found.setdefault(row[0], Concern(*row))
    return list(found.values())[:MOST_LISTED]


def _concern(session: Session) -> Concern:
    if session.state == State.PAUSED and session.pause_reason in _WORRYING_PAUSES:
        return Concern(session.pk, session.name, session.state_changed_at, session.get_pause_reason_display())
    since = session.rolled_at or session.state_changed_at
    return Concern(session.pk, session.name, since, session.snapshot_problem or "")
