from typing import Any
from urllib.parse import unquote
from uuid import UUID

from django.http import HttpResponseBase
from drf_spectacular.utils import extend_schema
from rest_framework import serializers
from rest_framework.response import Response
from rest_framework.views import APIView

from sandboxes.access import access_session
from sandboxes.actions import files
from sandboxes.api.fields import Bytes, Encoded, Path, Shown
from sandboxes.api.responses import RAW_REPLY, RAW_REQUEST, attachment, cursor, page
from sandboxes.api.serializers import OptionsSerializer
from sandboxes.stored_files import HOME, Listing
from tenants.api.authentication import ApiRequest
from tenants.api.pagination import NewestFirst, page_size
from tenants.api.serializers import query, validated
from tenants.bodies import upload
from tenants.rights import Right

_tagged = extend_schema(tags=["files"])


class PathQuery(serializers.Serializer[Any]):
    path = Path()


class FolderQuery(serializers.Serializer[Any]):
    path = Path(default=HOME, allow_blank=True)


class ArchiveQuery(FolderQuery):
    format = serializers.ChoiceField(files.ARCHIVE_FORMATS, default="tar.gz")


class MoveSerializer(OptionsSerializer):
    def get_fields(self) -> dict[str, Any]:
        # `source` can't be declared on the class, where every field has an attribute of that name.
        return {
            "source": Bytes(),
            "destination": Bytes(),
            "overwrite": serializers.BooleanField(default=False),
            "encoded": serializers.BooleanField(default=False, help_text="Both paths are percent-encoded."),
        }

    def validate(self, fields: dict[str, Any]) -> dict[str, Any]:
        encoded = fields.pop("encoded")
        for name in ("source", "destination"):
            path = unquote(fields[name], errors="surrogateescape") if encoded else fields[name]
            try:
                fields[name] = Path().run_validation(path)
            except serializers.ValidationError as error:
                raise serializers.ValidationError({name: error.detail}) from None
        return fields


class EntrySerializer(serializers.Serializer[Any]):
    name = Shown()
    path = Shown()
    path_encoded = Encoded(source="path")
    type = serializers.CharField(help_text="`file`, `folder`, `link` or `other`.")
    size = serializers.IntegerField()
    mode = serializers.IntegerField(help_text="The permission bits.")
    modified_at = serializers.DateTimeField()
    owner = serializers.CharField()
    target = Shown(allow_null=True)


class UnpackedSerializer(serializers.Serializer[Any]):
    path = Shown()
    entries = serializers.IntegerField()


def path_in(request: ApiRequest, checker: type[serializers.Serializer[Any]] = PathQuery) -> str:
    return str(validated(checker, query(request))["path"])


def listing_page(request: ApiRequest, listing: Listing) -> Response:
    last = listing.entries[-1].name if listing.more else None
    return page(request, EntrySerializer(listing.entries, many=True).data, last)


@_tagged
class FileView(APIView):
    @extend_schema(summary="Read a file", parameters=[PathQuery], responses=RAW_REPLY)
    def get(self, request: ApiRequest, id: UUID) -> HttpResponseBase:
        session = access_session(request.member, id, need=Right.READ)
        download = files.read_file(session, path_in(request), wake=request.member.may(Right.WORK))
        return attachment(download.chunks, download.entry.name)

    @extend_schema(summary="Write a file", parameters=[PathQuery], request=RAW_REQUEST, responses={204: None})
    def put(self, request: ApiRequest, id: UUID) -> Response:
        session = access_session(request.member, id, need=Right.WORK)
        files.write_file(session, path_in(request), upload(request))
        return Response(status=204)

    @extend_schema(summary="Delete a file or a whole folder", parameters=[PathQuery], responses={204: None})
    def delete(self, request: ApiRequest, id: UUID) -> Response:
        files.delete_file(access_session(request.member, id, need=Right.WORK), path_in(request))
        return Response(status=204)


@_tagged
class FolderView(APIView):
    pagination_class = NewestFirst

    @extend_schema(summary="List a folder", parameters=[FolderQuery], responses=EntrySerializer(many=True))
    def get(self, request: ApiRequest, id: UUID) -> Response:
        listing = files.list_folder(
            access_session(request.member, id, need=Right.READ),
            path_in(request, FolderQuery),
            after=cursor(request),
            limit=page_size(request),
            wake=request.member.may(Right.WORK),
        )
        return listing_page(request, listing)


@_tagged
class StatView(APIView):
    @extend_schema(summary="Describe a file", parameters=[PathQuery], responses=EntrySerializer)
    def get(self, request: ApiRequest, id: UUID) -> Response:
        session = access_session(request.member, id, need=Right.READ)
        entry = files.stat_file(session, path_in(request), wake=request.member.may(Right.WORK))
        return Response(EntrySerializer(entry).data)


@_tagged
class MakeFolderView(APIView):
    @extend_schema(summary="Make a folder", parameters=[PathQuery], request=None, responses=EntrySerializer)
    def post(self, request: ApiRequest, id: UUID) -> Response:
        session = access_session(request.member, id, need=Right.WORK)
        return Response(EntrySerializer(files.make_folder(session, path_in(request))).data)


@_tagged
class MoveView(APIView):
    @extend_schema(summary="Move or rename", request=MoveSerializer, responses=EntrySerializer)
    def post(self, request: ApiRequest, id: UUID) -> Response:
        session = access_session(request.member, id, need=Right.WORK)
        entry = files.move_file(session, **validated(MoveSerializer, request.data))
        return Response(EntrySerializer(entry).data)


@_tagged
class ArchiveView(APIView):
    @extend_schema(summary="Download a folder as an archive", parameters=[ArchiveQuery], responses=RAW_REPLY)
    def get(self, request: ApiRequest, id: UUID) -> HttpResponseBase:
        session = access_session(request.member, id, need=Right.READ)
        fields = validated(ArchiveQuery, query(request))
        download = files.read_archive(session, **fields, wake=request.member.may(Right.WORK))
        return attachment(download.chunks, f"{download.entry.name or 'root'}.{fields['format']}")

    @extend_schema(
        summary="Unpack a tar or zip archive into a folder",
        parameters=[FolderQuery],
        request=RAW_REQUEST,
        responses=UnpackedSerializer,
    )
    def put(self, request: ApiRequest, id: UUID) -> Response:
        session = access_session(request.member, id, need=Right.WORK)
        unpacked = files.write_archive(session, path_in(request, FolderQuery), upload(request))
        return Response(UnpackedSerializer(unpacked).data)
