"""A link to a session of one's other tenant offers the switch, where it would be a dead end."""

from uuid import UUID

from django.http import HttpRequest, HttpResponse
from django.shortcuts import render

from sandboxes.models import Session
from tenants.access import reachable_memberships


def offer_switch(request: HttpRequest) -> HttpResponse | None:
    """For a page that wasn't found."""
    member, route = getattr(request, "member", None), request.resolver_match
    if not (
        member and route and request.method == "GET" and "text/html" in request.headers.get("Accept", "")
    ):
        return None
    others = reachable_memberships(request, member.user).exclude(pk=member.pk)
    ids = [value for value in route.kwargs.values() if isinstance(value, UUID)]
    session = Session.objects.filter(pk__in=ids, tenant__members__in=others, throwaway=False).first()
    if session is None:
        return None
    return render(request, "tenants/elsewhere.html", {"tenant": session.tenant}, status=404)
