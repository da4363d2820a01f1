from typing import Any
from uuid import UUID

from drf_spectacular.utils import extend_schema
from rest_framework import serializers
from rest_framework.response import Response
from rest_framework.views import APIView

from tenants.actions.api_keys import create_api_key, revoke_api_key
from tenants.api.authentication import ApiRequest
from tenants.api.pagination import NewestFirst, paginated
from tenants.api.serializers import StrictSerializer, validated
from tenants.key_access import access_api_key, visible_api_keys
from tenants.models import MAX_NAME_LENGTH


class ApiKeySerializer(StrictSerializer):
    id = serializers.UUIDField(read_only=True)
    name = serializers.CharField(max_length=MAX_NAME_LENGTH)
    prefix = serializers.CharField(read_only=True, help_text="How the key starts.")
    created_at = serializers.DateTimeField(read_only=True)
    last_used_at = serializers.DateTimeField(read_only=True, allow_null=True, help_text="To within a minute.")


class NewApiKeySerializer(ApiKeySerializer):
    key = serializers.CharField(read_only=True, help_text="Shown only in this reply.")


@extend_schema(tags=["api-keys"])
class ApiKeysView(APIView):
    pagination_class = NewestFirst

    @extend_schema(summary="List API keys", responses=ApiKeySerializer(many=True))
    def get(self, request: ApiRequest) -> Response:
        return paginated(request, visible_api_keys(request.member), ApiKeySerializer)

    @extend_schema(
        summary="Create an API key", request=ApiKeySerializer, responses={201: NewApiKeySerializer}
    )
    def post(self, request: ApiRequest) -> Response:
        key, secret = create_api_key(request.member, validated(ApiKeySerializer, request.data)["name"])
        reply: dict[str, Any] = {**ApiKeySerializer(key).data, "key": secret}
        return Response(reply, status=201)


@extend_schema(tags=["api-keys"])
class ApiKeyView(APIView):
    @extend_schema(summary="Revoke an API key", responses={204: None})
    def delete(self, request: ApiRequest, id: UUID) -> Response:
        revoke_api_key(access_api_key(request.member, id))
        return Response(status=204)
