"""The one place where an id from outside becomes a rule or a request."""

from datetime import datetime
from uuid import UUID

from django.db.models import Q, QuerySet

from network.models import AccessRequest, LogEntry, NetworkRule, RequestState
from sandboxes.access import visible_sessions
from sandboxes.models import Session
from tenants.errors import NotFound
from tenants.models import Member
from tenants.rights import Right


def visible_rules(member: Member) -> QuerySet[NetworkRule]:
    visible = Q(session=None) | Q(session__in=visible_sessions(member).values("pk"))
    rules = NetworkRule.objects.filter(visible, tenant_id=member.tenant_id)
    return rules.select_related("session__tenant__network", "created_by__user")


def rules_of(member: Member, session: Session | None) -> QuerySet[NetworkRule]:
    """A session's own, or with none the tenant's."""
    return visible_rules(member).filter(session=session).order_by("host", "port", "created_at")


def access_rule(member: Member, rule_id: UUID) -> NetworkRule:
    rule = visible_rules(member).filter(pk=rule_id).first()
    if rule is None:
        raise NotFound("No such rule.")
    return rule


def visible_requests(member: Member) -> QuerySet[AccessRequest]:
    """Newest first."""
    requests = AccessRequest.objects.filter(session__in=visible_sessions(member).values("pk"))
    return requests.select_related("session", "decided_by__user").order_by("-created_at", "-pk")


def pending_requests(member: Member) -> QuerySet[AccessRequest]:
    return visible_requests(member).filter(state=RequestState.PENDING)


def access_request(member: Member, request_id: UUID) -> AccessRequest:
    request = visible_requests(member).filter(pk=request_id).first()
    if request is None:
        raise NotFound("No such request.")
    member.require(Right.READ)
    return request


def log_of(
    session: Session,
    *,
    q: str = "",
    since: datetime | None = None,
    until: datetime | None = None,
    **equal: object,
) -> QuerySet[LogEntry]:
    """Takes the fields of `LogQuery`."""
    entries = session.network_log.filter(**equal)
    for word in q.split():
        found = Q(host__icontains=word) | Q(path__icontains=word) | Q(method__iexact=word)
        if word.isascii() and word.isdecimal() and len(word) <= 5:
            found |= Q(status=int(word)) | Q(port=int(word))
        entries = entries.filter(found)
    if since:
        entries = entries.filter(last_at__gte=since)
    if until:
        entries = entries.filter(created_at__lte=until)
    return entries
