"""The caller's own account. A key belongs to one tenant, so it can read its part and change nothing."""

from functools import partial
from typing import Any

from drf_spectacular.utils import extend_schema
from rest_framework import serializers
from rest_framework.response import Response
from rest_framework.views import APIView

from tenants.access import reachable_memberships
from tenants.actions import invitations, passwords, sign_in, two_step
from tenants.api.authentication import ApiRequest
from tenants.api.serializers import StrictSerializer, validated
from tenants.errors import Forbidden
from tenants.identity import authenticators
from tenants.models import User
from tenants.rights import Right, Role

_by_cookie = partial(extend_schema, description="By sign-in cookie only. An API key gets a 403.")
_password = partial(serializers.CharField, trim_whitespace=False)


class MembershipSerializer(serializers.Serializer[Any]):
    id = serializers.UUIDField(source="tenant_id", help_text="The tenant.")
    name = serializers.CharField(source="tenant.name")
    member = serializers.UUIDField(source="pk")
    role = serializers.ChoiceField(Role.choices)


class AccountSerializer(serializers.Serializer[Any]):
    email = serializers.CharField(allow_null=True)
    two_step = serializers.BooleanField()
    tenant = MembershipSerializer()
    tenants = MembershipSerializer(many=True, help_text="For an API key, only its own.")


class SwitchSerializer(StrictSerializer):
    id = serializers.UUIDField()


class JoinSerializer(StrictSerializer):
    invitation = serializers.CharField(help_text="Its link, or the part after the #.")


class PasswordChangeSerializer(StrictSerializer):
    current_password = _password()
    new_password = _password()


class ConfirmationSerializer(StrictSerializer):
    password = _password(required=False, help_text="Needed if the account has one.")


class TwoStepProofSerializer(ConfirmationSerializer):
    code = serializers.CharField()


class TwoStepOfferSerializer(serializers.Serializer[Any]):
    secret = serializers.CharField()
    url = serializers.CharField(help_text="For a QR code.")


class RecoveryCodesSerializer(serializers.Serializer[Any]):
    recovery_codes = serializers.ListField(child=serializers.CharField(), help_text="Shown only once.")


def _person(request: ApiRequest) -> User:
    if request.member.key:
        raise Forbidden(
            "An API key can't change its owner's account. Sign in for this.", code="needs_sign_in"
        )
    return request.member.user


@extend_schema(tags=["account"])
class AccountView(APIView):
    @extend_schema(summary="Say who is calling", responses=AccountSerializer)
    def get(self, request: ApiRequest) -> Response:
        member, user = request.member, request.member.user
        member.require(Right.SEE)
        tenants = [member] if member.key else reachable_memberships(request._request, user)
        account = {"email": user.email, "two_step": user.has_two_step, "tenant": member, "tenants": tenants}
        return Response(AccountSerializer(account).data)


@extend_schema(tags=["account"])
class SwitchView(APIView):
    @_by_cookie(summary="Switch to another tenant", request=SwitchSerializer, responses=MembershipSerializer)
    def put(self, request: ApiRequest) -> Response:
        user = _person(request)
        chosen = sign_in.switch_tenant(
            request._request, user, validated(SwitchSerializer, request.data)["id"]
        )
        return Response(MembershipSerializer(chosen).data)


@extend_schema(tags=["account"])
class JoinView(APIView):
    @_by_cookie(summary="Accept an invitation", request=JoinSerializer, responses={201: MembershipSerializer})
    def post(self, request: ApiRequest) -> Response:
        user = _person(request)
        token = validated(JoinSerializer, request.data)["invitation"].rpartition("#")[2]
        member = invitations.accept_as(
            request._request, user, invitations.open_invitation(request._request, token)
        )
        return Response(MembershipSerializer(member).data, status=201)


@extend_schema(tags=["account"])
class PasswordView(APIView):
    @_by_cookie(summary="Change the password", request=PasswordChangeSerializer, responses={204: None})
    def put(self, request: ApiRequest) -> Response:
        user = _person(request)
        passwords.change_password(request._request, user, **validated(PasswordChangeSerializer, request.data))
        return Response(status=204)


@extend_schema(tags=["account"])
class TwoStepView(APIView):
    @_by_cookie(
        summary="Get a secret for an authenticator app", request=None, responses=TwoStepOfferSerializer
    )
    def post(self, request: ApiRequest) -> Response:
        user = _person(request)
        secret = two_step.offered_secret(request._request, user)
        return Response({"secret": secret, "url": authenticators.setup_url(user, secret)})

    @_by_cookie(
        summary="Turn on two-step sign-in", request=TwoStepProofSerializer, responses=RecoveryCodesSerializer
    )
    def put(self, request: ApiRequest) -> Response:
        user = _person(request)
        codes = two_step.turn_on(request._request, user, **validated(TwoStepProofSerializer, request.data))
        return Response({"recovery_codes": codes})


@extend_schema(tags=["account"])
class TwoStepOffView(APIView):
    @_by_cookie(summary="Turn off two-step sign-in", request=ConfirmationSerializer, responses={204: None})
    def post(self, request: ApiRequest) -> Response:
        user = _person(request)
        two_step.turn_off(request._request, user, **validated(ConfirmationSerializer, request.data))
        return Response(status=204)


@extend_schema(tags=["account"])
class RecoveryCodesView(APIView):
    @_by_cookie(
        summary="Replace the recovery codes",
        request=ConfirmationSerializer,
        responses=RecoveryCodesSerializer,
    )
    def post(self, request: ApiRequest) -> Response:
        user = _person(request)
        fields = validated(ConfirmationSerializer, request.data)
        return Response({"recovery_codes": two_step.renew_recovery_codes(request._request, user, **fields)})


@extend_schema(tags=["account"])
class SignOutView(APIView):
    @_by_cookie(summary="Sign out of every browser", request=None, responses={204: None})
    def post(self, request: ApiRequest) -> Response:
        sign_in.sign_out_everywhere(request._request, _person(request))
        return Response(status=204)
