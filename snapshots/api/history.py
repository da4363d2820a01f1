"""A session's past: its timeline, commands, processes, family and recordings."""

from itertools import chain
from uuid import UUID

from django.http import HttpResponseBase
from drf_spectacular.utils import extend_schema
from rest_framework.response import Response
from rest_framework.views import APIView

from sandboxes import autosave
from sandboxes.access import access_session
from sandboxes.actions.processes import list_processes
from sandboxes.api.responses import RAW_REPLY, WholeList, attachment, cursor, page
from snapshots.access import access_command, access_snapshot
from snapshots.actions import forks, history, moments, recordings, timeline, usage
from snapshots.api import history_serializers as shapes
from tenants.api.authentication import ApiRequest
from tenants.api.pagination import NewestFirst
from tenants.api.serializers import filters
from tenants.errors import Invalid
from tenants.rights import Right

_tagged = extend_schema(tags=["history"])


class _LatestBegunFirst(NewestFirst):
    ordering = ("-started_at", "-pk")


class _CursorOnly(NewestFirst):
    """Describes, for OpenAPI, a list whose pages are as long as the server chooses."""

    page_size_query_param = None  # type: ignore[assignment]


@_tagged
class TimelineView(APIView):
    @extend_schema(
        summary="Get a session's timeline",
        parameters=[shapes.TimelineQuery],
        responses={200: shapes.TimelineSerializer, 204: None},
    )
    def get(self, request: ApiRequest, id: UUID) -> Response:
        session = access_session(request.member, id, need=Right.READ)
        fields = filters(shapes.TimelineQuery, request)
        if fields.pop("unless_version", None) == session.history_version:
            return Response(status=204)
        return Response(shapes.TimelineSerializer(timeline.timeline(session, **fields)).data)


@_tagged
class HistoryView(APIView):
    pagination_class = _LatestBegunFirst

    @extend_schema(
        summary="List the commands that a session has run",
        operation_id="sessions_history_list",
        parameters=[shapes.HistoryQuery],
        responses=shapes.CommandRecordSerializer(many=True),
    )
    def get(self, request: ApiRequest, id: UUID) -> Response:
        session = access_session(request.member, id, need=Right.READ)
        rows = history.commands_of(session, **filters(shapes.HistoryQuery, request))
        autosave.catch_up(session)
        paginator = _LatestBegunFirst()
        found = paginator.paginate_queryset(rows, request)
        return paginator.get_paginated_response(shapes.CommandRecordSerializer(found, many=True).data)


@_tagged
class PastCommandView(APIView):
    @extend_schema(summary="Get a command from the history", responses=shapes.CommandRecordDetailSerializer)
    def get(self, request: ApiRequest, id: UUID, command_id: UUID) -> Response:
        session = access_session(request.member, id, need=Right.READ)
        autosave.catch_up(session)
        return Response(shapes.CommandRecordDetailSerializer(access_command(session, command_id)).data)


@_tagged
class PastOutputView(APIView):
    @extend_schema(
        summary="Get the end of a past command's output", responses=shapes.RecordedOutputSerializer
    )
    def get(self, request: ApiRequest, id: UUID, command_id: UUID) -> Response:
        session = access_session(request.member, id, need=Right.READ)
        autosave.catch_up(session)
        record = access_command(session, command_id)
        kept, total = history.output_of(record), record.output_bytes
        return Response(
            {"output": kept.decode(errors="replace"), "output_bytes": total, "truncated": len(kept) < total}
        )


@_tagged
class ProcessesView(APIView):
    pagination_class = WholeList

    @extend_schema(
        summary="List a running session's processes", responses=shapes.ProcessSerializer(many=True)
    )
    def get(self, request: ApiRequest, id: UUID) -> Response:
        found = list_processes(access_session(request.member, id, need=Right.READ))
        return page(request, shapes.ProcessSerializer(found, many=True).data)


@_tagged
class SnapshotProcessesView(APIView):
    pagination_class = WholeList

    @extend_schema(summary="List a snapshot's processes", responses=shapes.ProcessSerializer(many=True))
    def get(self, request: ApiRequest, id: UUID) -> Response:
        found = moments.processes_of(access_snapshot(request.member, id, need=Right.READ))
        return page(request, shapes.ProcessSerializer(found, many=True).data)


@_tagged
class SnapshotTerminalsView(APIView):
    pagination_class = WholeList

    @extend_schema(summary="Get a snapshot's screens", responses=shapes.ScreenSerializer(many=True))
    def get(self, request: ApiRequest, id: UUID) -> Response:
        found = moments.screens_of(access_snapshot(request.member, id, need=Right.READ))
        return page(request, shapes.ScreenSerializer(found, many=True).data)


@_tagged
class FamilyView(APIView):
    @extend_schema(summary="Get a session's fork tree", responses=shapes.FamilySerializer)
    def get(self, request: ApiRequest, id: UUID) -> Response:
        family = forks.fork_tree(access_session(request.member, id, need=Right.SEE))
        return Response(shapes.FamilySerializer(family).data)


@_tagged
class RecordingsView(APIView):
    pagination_class = WholeList

    @extend_schema(summary="List recorded terminals", responses=shapes.RecordingSerializer(many=True))
    def get(self, request: ApiRequest, id: UUID) -> Response:
        found = recordings.list_recordings(access_session(request.member, id, need=Right.READ))
        return page(request, shapes.RecordingSerializer(found, many=True).data)


@_tagged
class PastScreenView(APIView):
    @extend_schema(
        summary="Get a terminal's screen at a time",
        parameters=[shapes.ScreenQuery],
        responses=shapes.PastScreenSerializer,
    )
    def get(self, request: ApiRequest, id: UUID) -> Response:
        session = access_session(request.member, id, need=Right.READ)
        screen = recordings.screen_at(session, **filters(shapes.ScreenQuery, request))
        return Response(shapes.PastScreenSerializer(screen).data)


@_tagged
class FramesView(APIView):
    pagination_class = _CursorOnly

    @extend_schema(
        summary="List what a terminal showed after a time",
        parameters=[shapes.RecordingQuery],
        responses=shapes.FrameSerializer(many=True),
    )
    def get(self, request: ApiRequest, id: UUID) -> Response:
        session = access_session(request.member, id, need=Right.READ)
        after = cursor(request) or "0"
        if not after.isdecimal() or len(after) > 18:
            raise Invalid("cursor: Follow the `next` URL of an earlier page.", field="cursor")
        found = recordings.frames_from(session, **filters(shapes.RecordingQuery, request), after=int(after))
        return page(
            request, [frame._asdict() for frame in found.frames], str(found.last) if found.last else None
        )


@_tagged
class AsciicastView(APIView):
    @extend_schema(
        summary="Export a recording as asciicast v2", parameters=[shapes.RecordingQuery], responses=RAW_REPLY
    )
    def get(self, request: ApiRequest, id: UUID) -> HttpResponseBase:
        session = access_session(request.member, id, need=Right.READ)
        fields = filters(shapes.RecordingQuery, request)
        pieces = recordings.asciicast(session, **fields)
        # Made before the reply begins, while a failure can still be told as an error.
        first = next(pieces)
        return attachment(chain([first], pieces), f"{session.name}-{fields['terminal']}.cast")


@_tagged
class UsageView(APIView):
    pagination_class = WholeList

    @extend_schema(
        summary="Get the tenant's usage over time",
        parameters=[shapes.UsageQuery],
        responses=shapes.UsageSerializer(many=True),
    )
    def get(self, request: ApiRequest) -> Response:
        steps = usage.usage(request.member, **filters(shapes.UsageQuery, request))
        return page(request, shapes.UsageSerializer(steps, many=True).data)
