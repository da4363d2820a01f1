"""The caller's own tenant."""

from typing import Any

from drf_spectacular.utils import extend_schema
from rest_framework import serializers
from rest_framework.response import Response
from rest_framework.views import APIView

from tenants.actions.deletion import delete_tenant
from tenants.actions.tenants import update_tenant
from tenants.api.authentication import ApiRequest
from tenants.api.serializers import StrictSerializer, validated
from tenants.isolation import Level
from tenants.models import MAX_NAME_LENGTH, MAX_RETENTION_DAYS
from tenants.rights import Right


class TenantChangesSerializer(StrictSerializer):
    name = serializers.CharField(required=False, max_length=MAX_NAME_LENGTH)
    retention_days = serializers.IntegerField(
        required=False, min_value=1, max_value=MAX_RETENTION_DAYS, help_text="How long history is kept."
    )
    record_terminals = serializers.BooleanField(required=False, help_text="False overrides every session.")
    minimum_isolation = serializers.ChoiceField(
        Level.choices, required=False, help_text="Sessions below it are paused, and wake once they are moved."
    )


class StorageSerializer(serializers.Serializer[Any]):
    stored_bytes = serializers.IntegerField()
    quota_bytes = serializers.IntegerField(allow_null=True, help_text="Set by the operator.")
    warning = serializers.CharField(source="storage_warning", allow_null=True)


class TenantSerializer(serializers.Serializer[Any]):
    id = serializers.UUIDField()
    name = serializers.CharField()
    retention_days = serializers.IntegerField()
    record_terminals = serializers.BooleanField()
    minimum_isolation = serializers.ChoiceField(Level.choices)
    storage = StorageSerializer(source="*")


@extend_schema(tags=["tenant"])
class TenantView(APIView):
    @extend_schema(summary="Get the tenant's settings and storage", responses=TenantSerializer)
    def get(self, request: ApiRequest) -> Response:
        request.member.require(Right.SEE)
        return Response(TenantSerializer(request.member.tenant).data)

    @extend_schema(
        summary="Change the tenant's settings", request=TenantChangesSerializer, responses=TenantSerializer
    )
    def patch(self, request: ApiRequest) -> Response:
        request.member.require(Right.MANAGE)
        update_tenant(request.member, **validated(TenantChangesSerializer, request.data))
        return Response(TenantSerializer(request.member.tenant).data)


class DeletionSerializer(StrictSerializer):
    confirm = serializers.CharField(help_text="The tenant's name.")


@extend_schema(tags=["tenant"])
class DeleteTenantView(APIView):
    @extend_schema(
        summary="Delete the tenant",
        description="Its key is destroyed before the reply, and its data soon after.",
        request=DeletionSerializer,
        responses={204: None},
    )
    def post(self, request: ApiRequest) -> Response:
        request.member.require(Right.OWN)
        delete_tenant(request.member, **validated(DeletionSerializer, request.data))
        return Response(status=204)
