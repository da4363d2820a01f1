"""How people sign in to the tenant."""

from typing import Any

from drf_spectacular.utils import extend_schema
from rest_framework import serializers
from rest_framework.response import Response
from rest_framework.views import APIView

from tenants.actions import sign_in_rules as actions
from tenants.api.authentication import ApiRequest
from tenants.api.serializers import StrictSerializer, validated
from tenants.models import Member
from tenants.rights import Right

MAX_SETTING_LENGTH = 2000


class SignInRulesSerializer(StrictSerializer):
    require_mfa = serializers.BooleanField(help_text="Browsers must pass a second step. API keys need not.")
    require_sso = serializers.BooleanField(help_text="Browsers must pass single sign-on. API keys need not.")


class SsoSettingsSerializer(StrictSerializer):
    issuer = serializers.CharField(max_length=MAX_SETTING_LENGTH)
    client_id = serializers.CharField(max_length=MAX_SETTING_LENGTH)
    client_secret = serializers.CharField(
        max_length=MAX_SETTING_LENGTH, required=False, allow_blank=True, help_text="Leave it out to keep it."
    )


class SsoSerializer(serializers.Serializer[Any]):
    issuer = serializers.CharField(allow_null=True, help_text="Null where there is no provider.")
    client_id = serializers.CharField(allow_null=True)
    redirect_uri = serializers.CharField(help_text="To register at the provider.")
    sign_in_url = serializers.CharField(help_text="Where members start.")


def _sso(member: Member) -> Response:
    provider = actions.provider_of(member)
    return Response(
        {
            "issuer": provider and provider.issuer,
            "client_id": provider and provider.client_id,
            "redirect_uri": actions.callback_url(member.tenant_id),
            "sign_in_url": actions.sign_in_url(member.tenant_id),
        }
    )


@extend_schema(tags=["people"])
class RulesView(APIView):
    @extend_schema(summary="Get the sign-in rules", responses=SignInRulesSerializer)
    def get(self, request: ApiRequest) -> Response:
        request.member.require(Right.SEE)
        return Response(SignInRulesSerializer(actions.current_rules(request.member)).data)

    @extend_schema(
        summary="Change the sign-in rules", request=SignInRulesSerializer, responses=SignInRulesSerializer
    )
    def patch(self, request: ApiRequest) -> Response:
        request.member.require(Right.OWN)
        wanted = validated(SignInRulesSerializer, request.data, partial=True)
        return Response(
            SignInRulesSerializer(actions.set_rules(request._request, request.member, **wanted)).data
        )


@extend_schema(tags=["people"])
class SsoView(APIView):
    @extend_schema(summary="Get the single sign-on settings", responses=SsoSerializer)
    def get(self, request: ApiRequest) -> Response:
        request.member.require(Right.MANAGE)
        return _sso(request.member)

    @extend_schema(
        summary="Set the identity provider", request=SsoSettingsSerializer, responses=SsoSerializer
    )
    def put(self, request: ApiRequest) -> Response:
        request.member.require(Right.OWN)
        actions.set_provider(request.member, **validated(SsoSettingsSerializer, request.data))
        return _sso(request.member)

    @extend_schema(summary="Remove the identity provider", responses={204: None})
    def delete(self, request: ApiRequest) -> Response:
        actions.remove_provider(request.member)
        return Response(status=204)
