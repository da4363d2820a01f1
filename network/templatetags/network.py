"""Lets the top bar and the session's header, which apps below this one render, show what waits."""

from django import template
from django.db.models import QuerySet

from network.access import pending_requests
from network.models import AccessRequest
from sandboxes.models import Session
from tenants.models import Member
from tenants.rights import Right

register = template.Library()


@register.simple_tag
def waiting_requests(member: Member | str | None, session: Session | None = None) -> QuerySet[AccessRequest]:
    """Oldest first. Some pages with a top bar have no member."""
    if not isinstance(member, Member) or not member.may(Right.READ):
        return AccessRequest.objects.none()
    pending = pending_requests(member).reverse()
    return pending.filter(session=session) if session else pending
