"""The one place where an id from outside becomes a session."""

from uuid import UUID

from django.db.models import QuerySet

from sandboxes.models import Event, EventKind, Session
from tenants import keys
from tenants.errors import NotFound
from tenants.models import Member
from tenants.prepared import prepared
from tenants.rights import Right


def _of_tenant(tenant_id: UUID) -> QuerySet[Session]:
    return Session.objects.filter(tenant_id=tenant_id, throwaway=False).select_related("tenant", "node")


@prepared
def _one(tenant_id: UUID, session_id: UUID) -> QuerySet[Session]:
    return _of_tenant(tenant_id).filter(pk=session_id)


def visible_sessions(member: Member) -> QuerySet[Session]:
    """Newest first."""
    member.require(Right.SEE)
    sessions = _of_tenant(member.tenant_id)
    if member.only_session:
        sessions = sessions.filter(pk=member.only_session)
    return sessions.order_by("-created_at", "-pk")


def access_session(member: Member, session_id: UUID, *, need: Right) -> Session:
    """Another tenant's session looks like a missing one."""
    member.require(Right.SEE)
    session = _one.first(member.tenant_id, session_id)
    if session is None or member.only_session not in (None, session.pk):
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
