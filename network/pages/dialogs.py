"""Adding and removing rules, and deciding on a request."""

from uuid import UUID

from django.http import HttpResponse
from django.shortcuts import render

from credentials.access import named, visible_credentials, why_not_grant
from network.access import access_request, access_rule
from network.actions import requests, rules
from network.api.serializers import ApprovalSerializer, NewRulesSerializer
from network.models import NetworkRule
from network.pages.wording import cannot_allow, cannot_manage
from sandboxes.access import access_session
from space_runtime.egress import Place
from tenants.access import PageRequest
from tenants.api.serializers import validated
from tenants.pages.replies import done, page
from tenants.rights import Right


@page("GET", "POST")
def allow(request: PageRequest, id: UUID | None = None) -> HttpResponse:
    member, form = request.member, request.POST
    session = access_session(member, id, need=Right.WORK) if id else None
    rules.require_widening(member, session)
    if request.method == "GET":
        context = {"session": session, "given": request.GET, "cannot_manage": cannot_manage(member)}
        return render(request, "network/allow.html", context)
    lists = {
        name: [text] if (text := form.get(name, "").strip()) else [] for name in ("hosts", "methods", "paths")
    }
    fields = validated(
        NewRulesSerializer, lists | {name: form.get(name) or None for name in ("protocol", "note")}
    )
    return _allowed(rules.add_rules(member, None if form.get("scope") == "tenant" else session, **fields))


def _allowed(added: list[NetworkRule]) -> HttpResponse:
    what = f"{added[0]} is" if len(added) == 1 else f"{len(added)} hosts are"
    said = f"{what} allowed for {'this session' if added[0].session_id else 'all sessions'}."
    warning = next((each.warning for each in added if each.warning), None)
    return done(f"{said} {warning}" if warning else said)


@page("POST")
def confirm(request: PageRequest, id: UUID) -> HttpResponse:
    rule = access_rule(request.member, id)
    request.member.require(Right.MANAGE)
    fields = {"hosts": [str(rule)], "methods": rule.methods, "paths": rule.paths, "protocol": rule.protocol}
    return _allowed(rules.add_rules(request.member, rule.session, **fields))


@page("GET", "POST")
def remove(request: PageRequest, id: UUID) -> HttpResponse:
    rule = access_rule(request.member, id)
    rules.require_narrowing(request.member, rule)
    if request.method == "GET":
        return render(request, "network/remove.html", {"rule": rule})
    rules.remove_rule(request.member, rule)
    return done("Rule removed.")


@page("GET", "POST")
def review(request: PageRequest, id: UUID) -> HttpResponse:
    member = request.member
    asked = access_request(member, id)
    rules.require_deciding(member)
    if request.method == "POST":
        fields = {name: request.POST.get(name) or None for name in ("scope", "credential")}
        requests.approve(member, asked, **validated(ApprovalSerializer, fields))
        return done("Approved. The session has it now.")
    context: dict[str, object] = {"asked": asked, "cannot_manage": cannot_manage(member)}
    if asked.host:
        context |= {"place": Place.parse(asked.host), "cannot_approve": cannot_allow(member, asked.session)}
    else:
        credentials = visible_credentials(member).order_by("name")
        if found := named(credentials, str(asked.credential)).first():
            context |= {"named": found, "cannot_approve": why_not_grant(member, found)}
        else:
            offered = [each for each in credentials if not why_not_grant(member, each)]
            context |= {
                "offered": offered,
                "cannot_approve": "" if offered else "Create the credential first.",
            }
    return render(request, "network/review.html", context)


@page("POST")
def refuse(request: PageRequest, id: UUID) -> HttpResponse:
    requests.refuse(request.member, access_request(request.member, id))
    return done("Refused.")
