from typing import Any
from uuid import UUID

from drf_spectacular.utils import extend_schema
from rest_framework.response import Response
from rest_framework.views import APIView

from builds.access import access_template
from builds.actions import logs, templates
from builds.api.serializers import (
    BuildLogSerializer,
    LogQuery,
    NewTemplateSerializer,
    TemplateNameSerializer,
    TemplateSerializer,
)
from builds.limits import MAX_IMAGE_BYTES
from sandboxes.api.responses import RAW_REQUEST
from sandboxes.models import Template
from sandboxes.templates import visible_templates
from snapshots.access import access_snapshot
from tenants.api.authentication import ApiRequest
from tenants.api.idempotency import idempotent
from tenants.api.pagination import NewestFirst, paginated
from tenants.api.serializers import filters, validated
from tenants.bodies import upload
from tenants.models import Member
from tenants.rights import Right

_tagged = extend_schema(tags=["templates"])


def create_as_asked(member: Member, data: Any) -> Template:
    member.require(Right.WORK)
    fields = validated(NewTemplateSerializer, data)
    if "snapshot" in fields:
        fields["snapshot"] = access_snapshot(member, fields["snapshot"], need=Right.READ)
    return templates.create_template(member, **fields)


@_tagged
class TemplatesView(APIView):
    pagination_class = NewestFirst

    @extend_schema(summary="List the tenant's templates", responses=TemplateSerializer(many=True))
    def get(self, request: ApiRequest) -> Response:
        return paginated(
            request, visible_templates(request.member).select_related("build"), TemplateSerializer
        )

    @extend_schema(
        summary="Start building a template",
        request=NewTemplateSerializer,
        responses={201: TemplateSerializer},
    )
    @idempotent
    def post(self, request: ApiRequest) -> Response:
        return Response(TemplateSerializer(create_as_asked(request.member, request.data)).data, status=201)


@_tagged
class ArchiveView(APIView):
    @extend_schema(
        summary="Start building a template from an image's archive",
        parameters=[TemplateNameSerializer],
        request=RAW_REQUEST,
        responses={201: TemplateSerializer},
    )
    def post(self, request: ApiRequest) -> Response:
        request.member.require(Right.WORK)
        name = filters(TemplateNameSerializer, request)["name"]
        made = templates.create_template(request.member, name=name, archive=upload(request, MAX_IMAGE_BYTES))
        return Response(TemplateSerializer(made).data, status=201)


@_tagged
class TemplateView(APIView):
    @extend_schema(summary="Get a template", responses=TemplateSerializer)
    def get(self, request: ApiRequest, id: UUID) -> Response:
        return Response(TemplateSerializer(access_template(request.member, id, need=Right.SEE)).data)

    @extend_schema(summary="Delete a template, or cancel its build", responses={204: None})
    def delete(self, request: ApiRequest, id: UUID) -> Response:
        templates.delete_template(access_template(request.member, id, need=Right.WORK))
        return Response(status=204)


@_tagged
class LogView(APIView):
    @extend_schema(summary="Read a build's log so far", parameters=[LogQuery], responses=BuildLogSerializer)
    def get(self, request: ApiRequest, id: UUID) -> Response:
        template = access_template(request.member, id, need=Right.READ)
        offset = filters(LogQuery, request)["offset"]
        text = logs.read(template, offset)
        return Response({"text": text, "next_offset": offset + len(text), "ended": not template.pending})
