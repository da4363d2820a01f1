"""The routes for API keys."""

from datetime import timedelta
from typing import Any
from uuid import UUID

from django.utils import timezone
from drf_spectacular.utils import extend_schema
from rest_framework import serializers
from rest_framework.response import Response
from rest_framework.views import APIView

from tenants.actions.api_keys import create_api_key, revoke_api_key
from tenants.api.authentication import ApiRequest
from tenants.api.pagination import NewestFirst, paginated
from tenants.api.serializers import StrictSerializer, validated
from tenants.errors import NotFound
from tenants.key_access import access_api_key, visible_api_keys
from tenants.models import MAX_NAME_LENGTH, ApiKey
from tenants.rights import Right
from tenants.scopes import SCOPES

MAX_EXPIRES_IN = 10 * 365 * 24 * 3600

_tagged = extend_schema(tags=["api-keys"])


class ApiKeyWishSerializer(StrictSerializer):
    name = serializers.CharField(max_length=MAX_NAME_LENGTH)
    scopes = serializers.ListField(
        child=serializers.ChoiceField(SCOPES),
        required=False,
        min_length=1,
        max_length=len(SCOPES),
        help_text="By default all that the caller has, but `operate`.",
    )
    expires_at = serializers.DateTimeField(required=False, allow_null=True)
    expires_in = serializers.IntegerField(
        required=False,
        allow_null=True,
        min_value=1,
        max_value=MAX_EXPIRES_IN,
        help_text="Seconds from now, in place of `expires_at`.",
    )

    def validate(self, attrs: dict[str, Any]) -> dict[str, Any]:
        if seconds := attrs.pop("expires_in", None):
            if attrs.get("expires_at"):
                raise serializers.ValidationError({"expires_in": ["Give this or expires_at, not both."]})
            attrs["expires_at"] = timezone.now() + timedelta(seconds=seconds)
        return attrs


class ApiKeySerializer(serializers.Serializer[Any]):
    id = serializers.UUIDField()
    name = serializers.CharField()
    prefix = serializers.CharField(help_text="How the key starts.")
    member = serializers.UUIDField(source="member_id", help_text="Whom it acts as.")
    scopes = serializers.ListField(child=serializers.ChoiceField(SCOPES))
    session = serializers.UUIDField(
        source="session_id", allow_null=True, help_text="The one session that it is limited to."
    )
    made_by_key = serializers.UUIDField(
        source="parent_id", allow_null=True, help_text="Revoking that key revokes this one."
    )
    created_at = serializers.DateTimeField()
    expires_at = serializers.DateTimeField(allow_null=True)
    expired = serializers.BooleanField()
    last_used_at = serializers.DateTimeField(allow_null=True, help_text="To within a minute.")


class NewApiKeySerializer(ApiKeySerializer):
    key = serializers.CharField(read_only=True, help_text="Shown only in this reply.")


def new_key_reply(key: ApiKey, secret: str) -> Response:
    return Response({**ApiKeySerializer(key).data, "key": secret}, status=201)


@_tagged
class ApiKeysView(APIView):
    pagination_class = NewestFirst

    @extend_schema(summary="List API keys", responses=ApiKeySerializer(many=True))
    def get(self, request: ApiRequest) -> Response:
        return paginated(request, visible_api_keys(request.member), ApiKeySerializer)

    @extend_schema(
        summary="Create an API key", request=ApiKeyWishSerializer, responses={201: NewApiKeySerializer}
    )
    def post(self, request: ApiRequest) -> Response:
        request.member.require(Right.SEE)
        return new_key_reply(*create_api_key(request.member, **validated(ApiKeyWishSerializer, request.data)))


@_tagged
class ApiKeyView(APIView):
    @extend_schema(summary="Get an API key", responses=ApiKeySerializer)
    def get(self, request: ApiRequest, id: UUID) -> Response:
        return Response(ApiKeySerializer(access_api_key(request.member, id)).data)

    @extend_schema(summary="Revoke an API key, and the keys that it made", responses={204: None})
    def delete(self, request: ApiRequest, id: UUID) -> Response:
        revoke_api_key(access_api_key(request.member, id))
        return Response(status=204)


@_tagged
class CurrentApiKeyView(APIView):
    """It needs no scope: whoever holds a key may learn what it can do, and may end it."""

    @extend_schema(summary="Get the key of this call", responses=ApiKeySerializer)
    def get(self, request: ApiRequest) -> Response:
        return Response(ApiKeySerializer(_current(request)).data)

    @extend_schema(summary="Revoke the key of this call", responses={204: None})
    def delete(self, request: ApiRequest) -> Response:
        revoke_api_key(_current(request))
        return Response(status=204)


def _current(request: ApiRequest) -> ApiKey:
    if request.member.key is None:
        raise NotFound("This call came with a sign-in, not with an API key.")
    return request.member.key
