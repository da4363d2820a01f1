"""The one place where an id from outside becomes a session."""

from uuid import UUID

from django.db.models import QuerySet

from sandboxes.models import Event, EventKind, Session
from tenants import keys
from tenants.errors import NotFound
from tenants.models import Member
from tenants.rights import Right


def visible_sessions(member: Member) -> QuerySet[Session]:
    """Newest first."""
    member.require(Right.SEE)
    sessions = Session.objects.filter(tenant_id=member.tenant_id, throwaway=False)
    if member.only_session:
        sessions = sessions.filter(pk=member.only_session)
    return sessions.select_related("tenant", "node").order_by("-created_at", "-pk")


def access_session(member: Member, session_id: UUID, *, need: Right) -> Session:
    """Another tenant's session looks like a missing one."""
    session = visible_sessions(member).filter(pk=session_id).first()
    if session is None:
        raise NotFound("No such session.")
    member.require(need)
    keys.admit(member, need)
    return session


def events_of(session: Session) -> QuerySet[Event]:
    """Newest first."""
    return session.events.order_by("-created_at", "-pk")


def events_for(member: Member, session: Session) -> QuerySet[Event]:
    """A key that is limited to one session gets none that name another."""
    if not member.only_session:
        return events_of(session)
    return events_of(session).exclude(
        kind__in=[EventKind.FORKED, *([EventKind.CREATED] if session.parent else [])]
    )
