from itertools import chain
from typing import Any
from uuid import UUID

from django.http import HttpResponseBase
from drf_spectacular.utils import OpenApiParameter, extend_schema
from rest_framework import serializers
from rest_framework.response import Response
from rest_framework.views import APIView

from sandboxes.access import access_session
from sandboxes.actions.editing import first_bytes
from sandboxes.api.contents import IMAGE_REPLY
from sandboxes.api.files import PathQuery, path_in
from sandboxes.api.responses import RAW_REPLY, attachment, cursor, page
from sandboxes.models import Session
from sandboxes.previews.images import MAX_IMAGE_BYTES, image_response
from snapshots.access import access_snapshot
from snapshots.actions import changes, snapshots
from snapshots.api import comparison_serializers as shapes
from snapshots.api.history_serializers import CommandRecordSerializer
from snapshots.comparing import review
from snapshots.comparing.authors import authors_of
from snapshots.comparing.points import Range, access_range
from tenants.access import PageRequest
from tenants.api.authentication import ApiRequest
from tenants.api.pagination import page_size
from tenants.api.serializers import query, validated
from tenants.rights import Right

_tagged = extend_schema(tags=["comparisons"])
_PAGING = [OpenApiParameter("cursor", str), OpenApiParameter("limit", int)]


class AuthorsSerializer(serializers.Serializer[Any]):
    results = CommandRecordSerializer(source="commands", many=True)
    next = serializers.URLField(default=None, allow_null=True)
    truncated = serializers.BooleanField(source="more", help_text="These are only the latest.")


def asked_range(
    request: ApiRequest | PageRequest,
    session: Session,
    checker: type[shapes.RangeQuery],
    since: str | None = None,
) -> tuple[Range, dict[str, Any]]:
    """`since` stands in for a `from` that isn't given."""
    fields = validated(checker, {name: value for name, value in query(request).items() if value})
    span = access_range(
        request.member, session, fields.get("from", since), fields.get("to"), fields.get("with")
    )
    return span, fields


def _comparison(
    request: ApiRequest, id: UUID, checker: type[shapes.RangeQuery]
) -> tuple[changes.Comparison, dict[str, Any]]:
    span, fields = asked_range(request, access_session(request.member, id, need=Right.READ), checker)
    comparison, pin = span.compare(fields["pin"])
    return comparison, fields | {"pin": pin}


@_tagged
class ComparisonView(APIView):
    @extend_schema(
        summary="List the files that differ between two moments or sessions, with line counts",
        parameters=[shapes.TreeQuery, *_PAGING],
        responses=shapes.ComparisonSerializer,
    )
    def get(self, request: ApiRequest, id: UUID) -> Response:
        after, limit = cursor(request), page_size(request)
        comparison, asked = _comparison(request, id, shapes.TreeQuery)
        found = review.list_files(
            comparison, path=asked.get("path"), after=after, limit=limit, fold=asked["fold"]
        )
        last = found.files[-1].change.path if found.more else None
        response = page(request, shapes.ComparedFileSerializer(found.files, many=True).data, last)
        response.data["pin"] = asked["pin"] or None
        return response


@_tagged
class FoldedView(APIView):
    @extend_schema(
        summary="Count the changes that are folded away",
        parameters=[shapes.ScopeQuery],
        responses=shapes.FoldsSerializer,
    )
    def get(self, request: ApiRequest, id: UUID) -> Response:
        comparison, asked = _comparison(request, id, shapes.ScopeQuery)
        return Response(shapes.FoldsSerializer(review.list_folds(comparison, path=asked.get("path"))).data)


@_tagged
class ComparedFileView(APIView):
    @extend_schema(
        summary="Get one file's hunks", parameters=[shapes.FileQuery], responses=shapes.FileDiffSerializer
    )
    def get(self, request: ApiRequest, id: UUID) -> Response:
        comparison, asked = _comparison(request, id, shapes.FileQuery)
        found = review.review_file(
            comparison, asked["path"], old_path=asked.get("old_path"), context=asked["lines_around"]
        )
        return Response(shapes.FileDiffSerializer(found).data)


@_tagged
class ComparedImageView(APIView):
    @extend_schema(
        summary="Show one side of a changed image", parameters=[shapes.ImageQuery], responses=IMAGE_REPLY
    )
    def get(self, request: ApiRequest, id: UUID) -> HttpResponseBase:
        comparison, asked = _comparison(request, id, shapes.ImageQuery)
        return image_response(review.image_bytes(comparison, asked["path"], asked["side"]))


@_tagged
class AuthorsView(APIView):
    @extend_schema(
        summary="List the commands that made the changes",
        parameters=[shapes.RangeQuery],
        responses=AuthorsSerializer,
    )
    def get(self, request: ApiRequest, id: UUID) -> Response:
        span, _ = asked_range(request, access_session(request.member, id, need=Right.READ), shapes.RangeQuery)
        return Response(AuthorsSerializer(authors_of(span)).data)


@_tagged
class PatchView(APIView):
    @extend_schema(
        summary="Download a patch for `git apply`", parameters=[shapes.PatchQuery], responses=RAW_REPLY
    )
    def get(self, request: ApiRequest, id: UUID) -> HttpResponseBase:
        comparison, asked = _comparison(request, id, shapes.PatchQuery)
        options = {name: asked[name] for name in ("path", "root", "binary", "fold") if name in asked}
        pieces = changes.patch(comparison, **options)
        # Made before the reply begins, while a failure can still be told as an error.
        return attachment(chain([next(pieces)], pieces), "changes.patch")


@extend_schema(tags=["snapshots"])
class SnapshotImageView(APIView):
    @extend_schema(summary="Show a raster image of a snapshot", parameters=[PathQuery], responses=IMAGE_REPLY)
    def get(self, request: ApiRequest, id: UUID) -> HttpResponseBase:
        snapshot = access_snapshot(request.member, id, need=Right.READ)
        download = snapshots.read_file(snapshot, path_in(request))
        return image_response(first_bytes(snapshot.session, download, MAX_IMAGE_BYTES))
