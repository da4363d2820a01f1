"""The audit log's page."""

import json
from typing import Any
from urllib.parse import urlencode

from django.http import HttpResponse
from django.shortcuts import render

from tenants.access import PageRequest
from tenants.api.audit import AuditQuery, CheckpointQuery
from tenants.api.serializers import filters, validated
from tenants.audit.searching import find_entries
from tenants.audit.verifying import verify_tenant
from tenants.models import AuditEntry
from tenants.pages.replies import newest_first, page
from tenants.rights import Right


def _row(entry: AuditEntry) -> dict[str, Any]:
    details = [
        (name.replace("_", " "), value if isinstance(value, str) else json.dumps(value, ensure_ascii=False))
        for name, value in json.loads(entry.details).items()
        if value not in (None, "", [], {})
    ]
    words = entry.action.replace(".", " ").replace("_", " ").capitalize().replace("Api ", "API ")
    return {"entry": entry, "words": words, "details": details}


def _actions_by_family(entries: Any) -> dict[str, list[str]]:
    """One look into the index for each action, however many entries there are."""
    families: dict[str, list[str]] = {}
    names, action = entries.order_by("action").values_list("action", flat=True), ""
    while action := names.filter(action__gt=action).first():
        families.setdefault(action.partition(".")[0], []).append(action)
    return families


@page("GET")
def log(request: PageRequest) -> HttpResponse:
    if not request.member.may(Right.MANAGE):
        return render(request, "tenants/audit.html", {"for_admins": True}, status=403)
    asked = filters(AuditQuery, request)
    rows = newest_first(request, find_entries(request.member, **asked), by="number")
    context = {
        "page": rows,
        "rows": [_row(entry) for entry in rows.items],
        "asked": asked,
        "narrowing": urlencode(asked),
        "families": _actions_by_family(find_entries(request.member)),
    }
    return render(request, "tenants/audit.html", context)


@page("GET", "POST")
def verify(request: PageRequest) -> HttpResponse:
    request.member.require(Right.MANAGE)
    context: dict[str, Any] = {}
    if request.method == "POST":
        given = {"checkpoint": text} if (text := request.POST.get("checkpoint", "").strip()) else {}
        verdict = verify_tenant(request.member.tenant_id, **validated(CheckpointQuery, given))
        context = {"verdict": verdict, "against_checkpoint": bool(given)}
    return render(request, "tenants/audit_verify.html", context)
