"""The audit log."""

from typing import Any

from django.http import HttpResponseBase, StreamingHttpResponse
from django.utils import timezone
from drf_spectacular.types import OpenApiTypes
from drf_spectacular.utils import extend_schema
from rest_framework import serializers
from rest_framework.response import Response
from rest_framework.views import APIView

from tenants import spreadsheets
from tenants.api.authentication import ApiRequest
from tenants.api.pagination import NewestFirst
from tenants.api.serializers import filters
from tenants.audit.chain import published
from tenants.audit.searching import export_entries, find_entries
from tenants.audit.verifying import verify_tenant
from tenants.rights import Right

_CONTENT_TYPES = {"jsonl": "application/x-ndjson", "csv": spreadsheets.CONTENT_TYPE}
_tagged = extend_schema(tags=["audit"])


def _words(about: str) -> serializers.CharField:
    return serializers.CharField(required=False, max_length=254, help_text=about)


class AuditQuery(serializers.Serializer[Any]):
    action = _words("An action, such as `session.deleted`, or a whole family, such as `session`.")
    actor = _words("The id of a user or a key, part of a name, or a kind of actor.")
    target = _words("An id, or part of a name.")
    address = _words("The IP address that it came from.")
    since = serializers.DateTimeField(required=False)
    until = serializers.DateTimeField(required=False, help_text="Up to, but not at, this time.")


class AuditExportQuery(AuditQuery):
    format = serializers.ChoiceField(list(_CONTENT_TYPES), default="jsonl")


class CheckpointQuery(serializers.Serializer[Any]):
    checkpoint = _words("From an earlier check. The log must still hold that very entry.")


class AuditPartySerializer(serializers.Serializer[Any]):
    kind = serializers.CharField()
    id = serializers.CharField()
    name = serializers.CharField(help_text="As it was then.")


class AuditEntrySerializer(serializers.Serializer[Any]):
    tenant = serializers.UUIDField()
    number = serializers.IntegerField()
    at = serializers.DateTimeField()
    actor = AuditPartySerializer()
    key = serializers.CharField(help_text="The id of the API key that was used, or empty.")
    address = serializers.CharField()
    action = serializers.CharField()
    target = AuditPartySerializer()
    details = serializers.DictField()
    previous = serializers.CharField()
    digest = serializers.CharField()


class AuditVerdictSerializer(serializers.Serializer[Any]):
    intact = serializers.BooleanField()
    entries = serializers.IntegerField(help_text="How many are sound.")
    checkpoint = serializers.CharField(allow_null=True, help_text="Keep it elsewhere, for a later check.")
    problem = serializers.CharField(allow_null=True)


class _HighestFirst(NewestFirst):
    ordering = ("-number", "-pk")


@_tagged
class AuditView(APIView):
    pagination_class = _HighestFirst

    @extend_schema(
        summary="List the audit log", parameters=[AuditQuery], responses=AuditEntrySerializer(many=True)
    )
    def get(self, request: ApiRequest) -> Response:
        pages = _HighestFirst()
        found = pages.paginate_queryset(find_entries(request.member, **filters(AuditQuery, request)), request)
        return pages.get_paginated_response([published(entry) for entry in found or []])


@_tagged
class AuditExportView(APIView):
    @extend_schema(
        summary="Export the audit log, oldest first",
        parameters=[AuditExportQuery],
        responses={(200, kind.partition(";")[0]): OpenApiTypes.BINARY for kind in _CONTENT_TYPES.values()},
    )
    def get(self, request: ApiRequest) -> HttpResponseBase:
        asked = filters(AuditExportQuery, request)
        name = f"audit-{timezone.now():%Y-%m-%d}.{asked['format']}"
        return StreamingHttpResponse(
            export_entries(request.member, **asked),
            content_type=_CONTENT_TYPES[asked["format"]],
            headers={"Content-Disposition": f'attachment; filename="{name}"'},
        )


@_tagged
class AuditVerifyView(APIView):
    @extend_schema(
        summary="Check the audit log's chain", parameters=[CheckpointQuery], responses=AuditVerdictSerializer
    )
    def get(self, request: ApiRequest) -> Response:
        request.member.require(Right.MANAGE)
        verdict = verify_tenant(request.member.tenant_id, **filters(CheckpointQuery, request))
        return Response(AuditVerdictSerializer(verdict).data)
