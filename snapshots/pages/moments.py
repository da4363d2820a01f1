"""One moment of a session, and how the timeline finds the next. Nothing here wakes it."""

from typing import Any
from uuid import UUID

from django.http import HttpResponse, JsonResponse
from rest_framework import serializers

from sandboxes.access import access_session
from sandboxes.models import Session
from sandboxes.pages.frame import Panel, panel
from snapshots import neighbours
from snapshots.access import access_snapshot, snapshots_of
from snapshots.actions import history, moments
from snapshots.api.history_serializers import CommandRecordSerializer
from snapshots.api.serializers import SnapshotSerializer
from snapshots.pages.commands import process_tree
from tenants.access import PageRequest
from tenants.api.serializers import query, validated
from tenants.pages.replies import page
from tenants.rights import Right

_END = "end"


@panel("snapshots")
def moment(request: PageRequest, session: Session, snapshot_id: UUID) -> Panel:
    snapshot = access_snapshot(request.member, snapshot_id, need=Right.READ)
    has_parent = snapshot.parent and snapshots_of(snapshot.session).filter(pk=snapshot.parent).exists()
    return "snapshots/moment.html", {
        "snapshot": snapshot,
        "authors": neighbours.authors_of(snapshot),
        "since": snapshot.parent if has_parent else "creation",
    }


@panel("snapshots")
def processes(request: PageRequest, session: Session, snapshot_id: UUID) -> Panel:
    snapshot = access_snapshot(request.member, snapshot_id, need=Right.READ)
    found = process_tree(moments.processes_of(snapshot))
    return "snapshots/moment_processes.html", {"snapshot": snapshot, "processes": found}


class _MarkQuery(serializers.Serializer[Any]):
    kind = serializers.ChoiceField(["snapshot", "command", "failure"], default="snapshot")
    id = serializers.UUIDField(required=False)
    before = serializers.DateTimeField(required=False)
    after = serializers.DateTimeField(required=False)


@page("GET")
def mark(request: PageRequest, id: UUID) -> HttpResponse:
    """The mark with an id, or the next before or after a time (or `end`). Null if there is none."""
    session = access_session(request.member, id, need=Right.READ)
    asked = query(request)
    fields = validated(_MarkQuery, {name: value for name, value in asked.items() if value != _END})
    rows: Any
    describe: Any
    if fields["kind"] == "snapshot":
        rows, key, time, describe = snapshots_of(session), "pk", "created_at", SnapshotSerializer
    else:
        rows = history.commands_of(session, failed=fields["kind"] == "failure" or None)
        key, time, describe = "command_id", "started_at", CommandRecordSerializer
    if "id" in fields:
        found = rows.filter(**{key: fields["id"]}).first()
    else:
        later = "after" in asked
        found = neighbours.next_in(rows, time, fields.get("after" if later else "before"), later=later)
    return JsonResponse({"mark": found and describe(found).data})
