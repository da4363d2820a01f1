"""A path's history, and restoring it."""

from typing import Any
from urllib.parse import unquote
from uuid import UUID

from drf_spectacular.utils import extend_schema
from rest_framework import serializers
from rest_framework.response import Response
from rest_framework.views import APIView

from sandboxes.access import access_session
from sandboxes.api.fields import Encoded, Path, Shown
from sandboxes.api.files import PathQuery, path_in
from sandboxes.api.responses import cursor, page
from snapshots.access import access_snapshot
from snapshots.actions import restoring
from snapshots.actions.file_history import SHOWN_CHANGES, Version, file_history
from snapshots.api.history_serializers import CommandRecordSerializer
from snapshots.api.serializers import ChangeSerializer, SnapshotSerializer
from tenants.api.authentication import ApiRequest
from tenants.api.pagination import NewestFirst, page_size
from tenants.api.serializers import StrictSerializer, query, validated
from tenants.errors import Invalid
from tenants.pages import tags
from tenants.rights import Right


class VersionSerializer(serializers.Serializer[Version]):
    snapshot = SnapshotSerializer()
    previous = serializers.UUIDField(allow_null=True, help_text="The snapshot before; null for the creation.")
    change = serializers.CharField(help_text="Of the path itself: `added`, `modified` or `deleted`.")
    commands = CommandRecordSerializer(many=True, help_text="Those that may have made it, likeliest first.")
    changes = ChangeSerializer(many=True, help_text=f"The first {SHOWN_CHANGES} files that changed.")
    after_gap = serializers.BooleanField(help_text="Snapshots before it may have expired: it may be older.")
    more_changes = serializers.BooleanField()
    diff = serializers.SerializerMethodField(help_text="The URL of this change as a patch.")

    def get_diff(self, version: Version) -> str:
        ends = {"from": version.previous, "to": version.snapshot.pk, "path": self.context["path"]}
        route = f"/api/v1/sessions/{version.snapshot.session_id}/diff{tags.query(**ends)}"
        return str(self.context["request"].build_absolute_uri(route))


class RestoreQuery(serializers.Serializer[Any]):
    snapshot = serializers.UUIDField(help_text="It may be another session's, such as a fork's.")
    path = Path()


class RestoreSerializer(StrictSerializer, RestoreQuery):
    encoded = serializers.BooleanField(default=False, help_text="`path` is percent-encoded.")


class RestoreStepSerializer(serializers.Serializer[Any]):
    path = Shown()
    path_encoded = Encoded(source="path")
    action = serializers.CharField(help_text="`create`, `replace`, `attributes` (mode or owner) or `delete`.")
    type = serializers.CharField(help_text="`file`, `folder`, `link` or `other`.")


class RestorePlanSerializer(serializers.Serializer[Any]):
    path = Shown(help_text="With the symlinks that lead to it resolved.")
    path_encoded = Encoded(source="path")
    created = serializers.IntegerField()
    replaced = serializers.IntegerField()
    deleted = serializers.IntegerField(help_text="A folder counts once, whatever it holds.")
    bytes = serializers.IntegerField(help_text="The size of the files that are written.")
    steps = RestoreStepSerializer(many=True, help_text=f"The first {restoring.SHOWN_STEPS}.")


class RestorePreviewSerializer(RestorePlanSerializer):
    partial = serializers.BooleanField(help_text="There is more than was counted.")  # type: ignore[assignment]


class RestoredSerializer(RestorePlanSerializer):
    undo_snapshot = serializers.UUIDField(
        source="undo_snapshot.pk", help_text="Restore the same path from this to undo it."
    )


def _start(request: ApiRequest) -> UUID | None:
    try:
        return UUID(text) if (text := cursor(request)) else None
    except ValueError:
        raise Invalid("cursor: Follow the `next` URL of an earlier page.", field="cursor") from None


@extend_schema(tags=["snapshots"])
class FileHistoryView(APIView):
    pagination_class = NewestFirst

    @extend_schema(
        summary="List the snapshots at which a file or folder changed",
        description="Newest first. A page may be short or empty and still have a `next`.",
        parameters=[PathQuery],
        responses=VersionSerializer(many=True),
    )
    def get(self, request: ApiRequest, id: UUID) -> Response:
        session = access_session(request.member, id, need=Right.READ)
        found = file_history(session, path_in(request), start=_start(request), limit=page_size(request))
        context = {"request": request, "path": found.path}
        results = VersionSerializer(found.versions, many=True, context=context).data  # type: ignore[arg-type]
        return page(request, results, str(found.next) if found.next else None)


@extend_schema(tags=["snapshots"])
class RestoreView(APIView):
    @extend_schema(
        summary="Say what restoring a path would change",
        parameters=[RestoreQuery],
        responses=RestorePreviewSerializer,
    )
    def get(self, request: ApiRequest, id: UUID) -> Response:
        session = access_session(request.member, id, need=Right.READ)
        fields = validated(RestoreQuery, query(request))
        snapshot = access_snapshot(request.member, fields["snapshot"], need=Right.READ)
        return Response(RestorePreviewSerializer(restoring.preview(session, snapshot, fields["path"])).data)

    @extend_schema(
        summary="Restore one file or folder from a snapshot",
        request=RestoreSerializer,
        responses=RestoredSerializer,
    )
    def post(self, request: ApiRequest, id: UUID) -> Response:
        session = access_session(request.member, id, need=Right.WORK)
        fields = validated(RestoreSerializer, request.data)
        snapshot = access_snapshot(request.member, fields["snapshot"], need=Right.READ)
        path = (
            validated(PathQuery, {"path": unquote(fields["path"], errors="surrogateescape")})["path"]
            if fields["encoded"]
            else fields["path"]
        )
        return Response(RestoredSerializer(restoring.restore(session, snapshot, path)).data)
