"""A file as text or as an image, where `files` gives its bytes."""

from typing import Any
from uuid import UUID

from django.http import HttpResponseBase
from drf_spectacular.types import OpenApiTypes
from drf_spectacular.utils import extend_schema
from rest_framework import serializers
from rest_framework.response import Response
from rest_framework.views import APIView

from sandboxes.access import access_session
from sandboxes.actions import editing, files
from sandboxes.api.fields import ExactText
from sandboxes.api.files import PathQuery, path_in
from sandboxes.previews.images import MAX_IMAGE_BYTES, image_response
from tenants.api.authentication import ApiRequest
from tenants.api.serializers import StrictSerializer, validated
from tenants.rights import Right

IMAGE_REPLY = {(200, "image/*"): OpenApiTypes.BINARY}

_tagged = extend_schema(tags=["files"])


class DocumentSerializer(serializers.Serializer[Any]):
    text = serializers.CharField(source="text.editable", help_text="With LF endings and no byte order mark.")
    encoding = serializers.CharField(source="text.encoding")
    bom = serializers.BooleanField(source="text.bom")
    line_ending = serializers.CharField(
        source="text.line_ending", allow_null=True, help_text="`LF`, `CRLF`, `CR` or `mixed`."
    )
    version = serializers.CharField(help_text="The SHA-256 of the file's bytes.")


class EditSerializer(StrictSerializer):
    text = ExactText(allow_blank=True, max_length=editing.MAX_EDITED_BYTES)
    version = serializers.CharField(
        max_length=64, help_text="As it was read. If it differs now, 409 `changed`."
    )


@_tagged
class TextView(APIView):
    @extend_schema(summary="Read a file as text", parameters=[PathQuery], responses=DocumentSerializer)
    def get(self, request: ApiRequest, id: UUID) -> Response:
        session = access_session(request.member, id, need=Right.READ)
        document = editing.read_text(session, path_in(request), wake=request.member.may(Right.WORK))
        return Response(DocumentSerializer(document).data)

    @extend_schema(
        summary="Save edited text, keeping the file's encoding and line endings",
        parameters=[PathQuery],
        request=EditSerializer,
        responses=DocumentSerializer,
    )
    def put(self, request: ApiRequest, id: UUID) -> Response:
        session = access_session(request.member, id, need=Right.WORK)
        document = editing.save_text(session, path_in(request), **validated(EditSerializer, request.data))
        return Response(DocumentSerializer(document).data)


@_tagged
class ImageView(APIView):
    @extend_schema(summary="Show a raster image", parameters=[PathQuery], responses=IMAGE_REPLY)
    def get(self, request: ApiRequest, id: UUID) -> HttpResponseBase:
        session = access_session(request.member, id, need=Right.READ)
        download = files.read_file(session, path_in(request), wake=False)
        return image_response(editing.first_bytes(session, download, MAX_IMAGE_BYTES))
