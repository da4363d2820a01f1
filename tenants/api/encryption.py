"""The tenant's encryption key."""

from collections.abc import Callable
from typing import Any

from drf_spectacular.utils import extend_schema
from rest_framework import serializers
from rest_framework.response import Response
from rest_framework.views import APIView

from tenants.actions import encryption
from tenants.api.authentication import ApiRequest
from tenants.api.serializers import StrictSerializer, validated
from tenants.encryption.typed import INPUTS
from tenants.rights import Right

MAX_SETTING_LENGTH = 8192

_tagged = extend_schema(tags=["encryption"])


def _text(about: str) -> serializers.CharField:
    return serializers.CharField(
        required=False, allow_blank=True, max_length=MAX_SETTING_LENGTH, help_text=about
    )


class KeyCredentialsSerializer(StrictSerializer):
    address = _text("For `vault`: its URL. For `aws_kms`: an endpoint other than the region's own.")
    token = _text("For `vault`.")
    access_key_id = _text("For `aws_kms`.")
    secret_access_key = _text("For `aws_kms`.")
    session_token = _text("For `aws_kms` with temporary keys.")


class KeyChoiceSerializer(KeyCredentialsSerializer):
    provider = serializers.ChoiceField(list(INPUTS))
    key = _text("The name of the Transit key or of the file, or the KMS key's ARN, id or alias.")
    mount = _text("For `vault`. By default `transit`.")
    namespace = _text("For `vault`.")
    region = _text("For `aws_kms`, unless `key` is an ARN.")


class KeyStatusSerializer(serializers.Serializer[Any]):
    provider = serializers.ChoiceField(list(INPUTS))
    state = serializers.CharField(help_text="`available`, `unreachable` or `revoked`.")
    usable = serializers.BooleanField(help_text="An unreachable key serves on for part of its lease.")
    revoked_by = serializers.CharField(allow_null=True, help_text="`portal` or `provider`.")
    problem = serializers.CharField(allow_null=True, help_text="What the provider said. For admins.")
    place = serializers.DictField(child=serializers.CharField(), help_text="Which key it is. For admins.")
    confirmed_at = serializers.DateTimeField(allow_null=True, help_text="When the provider last said yes.")
    wrapped_at = serializers.DateTimeField()
    lease_seconds = serializers.FloatField()


def _status(request: ApiRequest) -> Response:
    return Response(KeyStatusSerializer(encryption.key_status(request.member)).data)


def _described(summary: str, body: Any = None) -> Callable[[Any], Any]:
    return extend_schema(summary=summary, request=body, responses=KeyStatusSerializer)


@_tagged
class KeyView(APIView):
    @_described("Get the state of the encryption key")
    def get(self, request: ApiRequest) -> Response:
        return _status(request)

    @_described("Switch to another key", KeyChoiceSerializer)
    def put(self, request: ApiRequest) -> Response:
        request.member.require(Right.OWN)
        encryption.switch_key(request.member, **validated(KeyChoiceSerializer, request.data))
        return _status(request)


@_tagged
class KeyCredentialsView(APIView):
    @_described("Replace what the portal signs in to the provider with", KeyCredentialsSerializer)
    def put(self, request: ApiRequest) -> Response:
        request.member.require(Right.OWN)
        encryption.replace_credentials(request.member, **validated(KeyCredentialsSerializer, request.data))
        return _status(request)


@_tagged
class RotateKeyView(APIView):
    @_described("Wrap anew, under the newest version of the provider's key")
    def post(self, request: ApiRequest) -> Response:
        encryption.rotate_key(request.member)
        return _status(request)


@_tagged
class CheckKeyView(APIView):
    @_described("Ask the provider now")
    def post(self, request: ApiRequest) -> Response:
        encryption.check_key(request.member)
        return _status(request)


@_tagged
class RevokeKeyView(APIView):
    @_described("Revoke the key in the portal")
    def post(self, request: ApiRequest) -> Response:
        encryption.revoke_key(request.member)
        return _status(request)


@_tagged
class RestoreKeyView(APIView):
    @_described("Take back a revocation in the portal")
    def post(self, request: ApiRequest) -> Response:
        encryption.restore_key(request.member)
        return _status(request)
