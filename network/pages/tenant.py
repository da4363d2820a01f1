"""The Network page: requests that wait, the switches, and every rule."""

from typing import Any

from django.db.models import Q
from django.http import HttpResponse
from django.shortcuts import render
from rest_framework import serializers

from network.access import pending_requests, visible_rules
from network.actions import rules
from network.pages.wording import SWITCHES, cannot_manage
from network.policy import registry_hosts, settings_of
from sandboxes.pages.frame import read_only
from tenants.access import PageRequest
from tenants.api.serializers import filters
from tenants.errors import NotFound
from tenants.pages.replies import done, from_htmx, newest_first, page
from tenants.rights import Right

_MOST_REQUESTS = 25


class _RulesQuery(serializers.Serializer[Any]):
    q = serializers.CharField(default="", max_length=200)
    sessions = serializers.BooleanField(default=False)


@page("GET")
def overview(request: PageRequest) -> HttpResponse:
    member, wanted = request.member, filters(_RulesQuery, request)
    found = visible_rules(member).filter(session__isnull=not wanted["sessions"])
    for word in wanted["q"].split():
        found = found.filter(
            Q(host__icontains=word) | Q(note__icontains=word) | Q(session__name__icontains=word)
        )
    settings, pending = settings_of(member.tenant_id), pending_requests(member)
    context = {
        **wanted,
        "requests": list(pending.reverse()[:_MOST_REQUESTS]),
        "more_requests": max(pending.count() - _MOST_REQUESTS, 0),
        "switches": [(name, switch, getattr(settings, name)) for name, switch in SWITCHES.items()],
        "registry_hosts": registry_hosts(request.member.tenant_id),
        "rules": newest_first(request, found),
        "cannot_manage": cannot_manage(member),
        "read_only": read_only(member),
    }
    return render(
        request, "network/overview_live.html" if from_htmx(request) else "network/overview.html", context
    )


@page("GET", "POST")
def turn(request: PageRequest, name: str, on: bool) -> HttpResponse:
    request.member.require(Right.MANAGE)
    if name not in SWITCHES:
        raise NotFound("No such switch.")
    if request.method == "GET":
        return render(request, "network/switch.html", {"switch": SWITCHES[name], "on": on})
    rules.change_settings(request.member, **{name: on})
    return done(f"“{SWITCHES[name].title}” is {'on' if on else 'off'}.")


@page("GET")
def waiting(request: PageRequest) -> HttpResponse:
    request.member.require(Right.SEE)
    return render(request, "network/waiting_count.html")
