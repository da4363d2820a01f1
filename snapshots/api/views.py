from itertools import chain
from uuid import UUID

from django.http import HttpResponseBase
from drf_spectacular.types import OpenApiTypes
from drf_spectacular.utils import extend_schema
from rest_framework.response import Response
from rest_framework.views import APIView

from sandboxes import stored_files
from sandboxes.access import access_session
from sandboxes.api.files import EntrySerializer, FolderQuery, PathQuery, listing_page, path_in
from sandboxes.api.responses import RAW_REPLY, WholeList, attachment, cursor, inert, page
from sandboxes.api.serializers import SessionSerializer
from snapshots.access import access_snapshot, snapshots_of
from snapshots.actions import branches, changes, moments, snapshots
from snapshots.actions.changes import Comparison
from snapshots.api.history_serializers import (
    PreviewQuery,
    RewindPreviewSerializer,
    SnapshotDetailSerializer,
    SnapshotsQuery,
)
from snapshots.api.serializers import (
    ChangeSerializer,
    ComparisonQuery,
    ForkSerializer,
    NewSnapshotSerializer,
    RewindSerializer,
    RewoundSessionSerializer,
    SnapshotNameSerializer,
    SnapshotSerializer,
)
from tenants.api.authentication import ApiRequest
from tenants.api.idempotency import idempotent
from tenants.api.pagination import NewestFirst, page_size, paginated
from tenants.api.serializers import filters, query, validated
from tenants.rights import Right

_tagged = extend_schema(tags=["snapshots"])


@_tagged
class SnapshotsView(APIView):
    pagination_class = NewestFirst

    @extend_schema(
        summary="List a session's snapshots",
        parameters=[SnapshotsQuery],
        responses=SnapshotSerializer(many=True),
    )
    def get(self, request: ApiRequest, id: UUID) -> Response:
        session = access_session(request.member, id, need=Right.SEE)
        return paginated(
            request, snapshots_of(session, **filters(SnapshotsQuery, request)), SnapshotSerializer
        )

    @extend_schema(
        summary="Take a snapshot", request=NewSnapshotSerializer, responses={201: SnapshotSerializer}
    )
    @idempotent
    def post(self, request: ApiRequest, id: UUID) -> Response:
        session = access_session(request.member, id, need=Right.WORK)
        snapshot = snapshots.take_snapshot(session, **validated(NewSnapshotSerializer, request.data))
        return Response(SnapshotSerializer(snapshot).data, status=201)


@_tagged
class SnapshotView(APIView):
    @extend_schema(summary="Get a snapshot", responses=SnapshotDetailSerializer)
    def get(self, request: ApiRequest, id: UUID) -> Response:
        return Response(SnapshotDetailSerializer(access_snapshot(request.member, id, need=Right.SEE)).data)

    @extend_schema(summary="Rename a snapshot", request=SnapshotNameSerializer, responses=SnapshotSerializer)
    def patch(self, request: ApiRequest, id: UUID) -> Response:
        snapshot = access_snapshot(request.member, id, need=Right.WORK)
        snapshots.rename_snapshot(snapshot, **validated(SnapshotNameSerializer, request.data))
        return Response(SnapshotSerializer(snapshot).data)

    @extend_schema(summary="Delete a snapshot", responses={204: None})
    def delete(self, request: ApiRequest, id: UUID) -> Response:
        snapshots.delete_snapshot(access_snapshot(request.member, id, need=Right.WORK))
        return Response(status=204)


@_tagged
class SnapshotFileView(APIView):
    @extend_schema(summary="Read a file of a snapshot", parameters=[PathQuery], responses=RAW_REPLY)
    def get(self, request: ApiRequest, id: UUID) -> HttpResponseBase:
        snapshot = access_snapshot(request.member, id, need=Right.READ)
        download = snapshots.read_file(snapshot, path_in(request))
        return attachment(download.chunks, download.entry.name)


@_tagged
class SnapshotFolderView(APIView):
    pagination_class = NewestFirst

    @extend_schema(
        summary="List a folder of a snapshot", parameters=[FolderQuery], responses=EntrySerializer(many=True)
    )
    def get(self, request: ApiRequest, id: UUID) -> Response:
        files = snapshots.files_of(access_snapshot(request.member, id, need=Right.READ))
        path = path_in(request, FolderQuery)
        listing = stored_files.list_folder(files, path, after=cursor(request), limit=page_size(request))
        return listing_page(request, listing)


@_tagged
class SnapshotStatView(APIView):
    @extend_schema(summary="Describe a file of a snapshot", parameters=[PathQuery], responses=EntrySerializer)
    def get(self, request: ApiRequest, id: UUID) -> Response:
        files = snapshots.files_of(access_snapshot(request.member, id, need=Right.READ))
        return Response(EntrySerializer(stored_files.stat(files, path_in(request))).data)


def _comparison(request: ApiRequest, session_id: UUID) -> tuple[Comparison, str | None, bool]:
    session = access_session(request.member, session_id, need=Right.READ)
    fields = validated(ComparisonQuery, {name: value for name, value in query(request).items() if value})
    since, until = (
        access_snapshot(request.member, fields[end], need=Right.READ) if end in fields else None
        for end in ("from", "to")
    )
    return changes.compare(session, since, until), fields.get("path"), fields["fold"]


@_tagged
class ChangesView(APIView):
    pagination_class = NewestFirst

    @extend_schema(
        summary="List what changed between two points",
        parameters=[ComparisonQuery],
        responses=ChangeSerializer(many=True),
    )
    def get(self, request: ApiRequest, id: UUID) -> Response:
        after, limit = cursor(request), page_size(request)
        comparison, path, fold = _comparison(request, id)
        found = changes.list_changes(comparison, path=path, after=after, limit=limit, fold=fold)
        last = found.changes[-1].path if found.more else None
        return page(request, ChangeSerializer(found.changes, many=True).data, last)


@_tagged
class DiffView(APIView):
    @extend_schema(
        summary="Get the changes between two points as a patch",
        parameters=[ComparisonQuery],
        responses={(200, "text/plain"): OpenApiTypes.STR},
    )
    def get(self, request: ApiRequest, id: UUID) -> HttpResponseBase:
        comparison, path, fold = _comparison(request, id)
        pieces = changes.patch(comparison, path=path, fold=fold)
        # Made before the reply begins, while a failure can still be told as an error.
        first = next(pieces)
        return inert(chain([first], pieces), "text/plain; charset=utf-8")


@_tagged
class RewindView(APIView):
    @extend_schema(
        summary="See what a rewind would undo", parameters=[PreviewQuery], responses=RewindPreviewSerializer
    )
    def get(self, request: ApiRequest, id: UUID) -> Response:
        session = access_session(request.member, id, need=Right.READ)
        snapshot = access_snapshot(
            request.member, filters(PreviewQuery, request)["snapshot"], need=Right.READ
        )
        return Response(RewindPreviewSerializer(moments.preview_rewind(session, snapshot)).data)

    @extend_schema(
        summary="Rewind to a snapshot", request=RewindSerializer, responses=RewoundSessionSerializer
    )
    @idempotent
    def post(self, request: ApiRequest, id: UUID) -> Response:
        session = access_session(request.member, id, need=Right.WORK)
        wanted = validated(RewindSerializer, request.data)["snapshot"]
        rewound = branches.rewind(session, access_snapshot(request.member, wanted, need=Right.READ))
        return Response(RewoundSessionSerializer(session, context={"rewound": rewound}).data)


@_tagged
class ForkView(APIView):
    pagination_class = WholeList

    @extend_schema(
        summary="Fork a session", request=ForkSerializer, responses={201: SessionSerializer(many=True)}
    )
    @idempotent
    def post(self, request: ApiRequest, id: UUID) -> Response:
        session = access_session(request.member, id, need=Right.WORK)
        fields = validated(ForkSerializer, request.data)
        if "snapshot" in fields:
            fields["snapshot"] = access_snapshot(request.member, fields["snapshot"], need=Right.READ)
        forks = branches.fork(request.member, session, **fields)
        return page(request, SessionSerializer(forks, many=True).data, status=201)
