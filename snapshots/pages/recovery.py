"""A path's history, and the dialog that restores it."""

import json
from uuid import UUID

from django.http import HttpResponse
from django.shortcuts import render
from rest_framework import serializers

from sandboxes.access import access_session
from sandboxes.api.fields import Path
from sandboxes.api.files import PathQuery
from sandboxes.pages.frame import read_only
from snapshots.access import access_snapshot
from snapshots.actions import restoring
from snapshots.actions.file_history import file_history
from tenants.access import PageRequest
from tenants.api.serializers import query, validated
from tenants.errors import SpaceError
from tenants.pages.replies import from_htmx, page
from tenants.rights import Right

_STEPS_IN_DIALOG = 12


class _HistoryQuery(serializers.Serializer[object]):
    path = Path(required=False)
    start = serializers.UUIDField(required=False)


@page("GET")
def history(request: PageRequest, id: UUID) -> HttpResponse:
    session = access_session(request.member, id, need=Right.READ)
    fields = validated(_HistoryQuery, {name: value for name, value in query(request).items() if value})
    context = {"session": session, "read_only": read_only(request.member), **fields}
    if "path" in fields:
        try:
            found = file_history(session, fields["path"], start=fields.get("start"))
        except SpaceError as error:
            if from_htmx(request):
                raise
            return render(request, "recovery/history.html", context | {"error": error}, status=error.status)
        context |= {"history": found, "path": found.path}
    older = from_htmx(request) and "start" in fields
    return render(request, "recovery/versions.html" if older else "recovery/history.html", context)


@page("GET", "POST")
def restore(request: PageRequest, id: UUID, snapshot_id: UUID) -> HttpResponse:
    session = access_session(request.member, id, need=Right.WORK)
    snapshot = access_snapshot(request.member, snapshot_id, need=Right.READ)
    path = validated(PathQuery, query(request))["path"]
    context = {"session": session, "snapshot": snapshot}
    if request.method == "GET":
        plan = restoring.preview(session, snapshot, path)
        steps = plan.steps[:_STEPS_IN_DIALOG]
        shown = {"plan": plan, "steps": steps, "unlisted": plan.total - len(steps)}
        return render(request, "recovery/restore.html" if steps else "recovery/same.html", context | shown)
    plan = restoring.restore(session, snapshot, path)
    response = render(request, "recovery/restored.html", context | {"plan": plan})
    response["HX-Trigger"] = json.dumps({"changed": {"value": True, "target": "body"}})
    return response
