from uuid import UUID

from drf_spectacular.utils import extend_schema
from rest_framework.response import Response
from rest_framework.views import APIView

from credentials.access import access_credential, visible_credentials
from credentials.actions import connecting, credentials, testing
from credentials.api.serializers import (
    CredentialChangesSerializer,
    CredentialSerializer,
    NewCredentialSerializer,
    PresetsSerializer,
    SecretSerializer,
    VerdictSerializer,
)
from credentials.presets import PRESETS
from tenants.api.authentication import ApiRequest
from tenants.api.idempotency import idempotent
from tenants.api.pagination import NewestFirst, paginated
from tenants.api.serializers import validated
from tenants.rights import Right

tagged = extend_schema(tags=["credentials"])


@tagged
class CredentialsView(APIView):
    pagination_class = NewestFirst

    @extend_schema(summary="List credentials", responses=CredentialSerializer(many=True))
    def get(self, request: ApiRequest) -> Response:
        return paginated(request, visible_credentials(request.member), CredentialSerializer)

    @extend_schema(
        summary="Create a credential", request=NewCredentialSerializer, responses={201: CredentialSerializer}
    )
    @idempotent
    def post(self, request: ApiRequest) -> Response:
        request.member.require(Right.MANAGE)
        made = credentials.create_credential(
            request.member, **validated(NewCredentialSerializer, request.data)
        )
        return Response(CredentialSerializer(made).data, status=201)


@tagged
class CredentialView(APIView):
    @extend_schema(summary="Get a credential", responses=CredentialSerializer)
    def get(self, request: ApiRequest, id: UUID) -> Response:
        return Response(CredentialSerializer(access_credential(request.member, id, need=Right.SEE)).data)

    @extend_schema(
        summary="Change a credential",
        description="A change that lets the secret go somewhere new needs the secret again.",
        request=CredentialChangesSerializer,
        responses=CredentialSerializer,
    )
    def patch(self, request: ApiRequest, id: UUID) -> Response:
        credential = access_credential(request.member, id, need=Right.MANAGE)
        fields = validated(CredentialChangesSerializer, request.data)
        changed = credentials.update_credential(request.member, credential, **fields)
        return Response(CredentialSerializer(changed).data)

    @extend_schema(summary="Revoke a credential: erase it, with its grants", responses={204: None})
    def delete(self, request: ApiRequest, id: UUID) -> Response:
        credentials.revoke_credential(
            request.member, access_credential(request.member, id, need=Right.MANAGE)
        )
        return Response(status=204)


@tagged
class RotateView(APIView):
    @extend_schema(
        summary="Replace a credential's secret", request=SecretSerializer, responses=CredentialSerializer
    )
    def post(self, request: ApiRequest, id: UUID) -> Response:
        credential = access_credential(request.member, id, need=Right.MANAGE)
        secrets = validated(SecretSerializer, request.data)
        rotated = credentials.rotate_credential(request.member, credential, **secrets)
        return Response(CredentialSerializer(rotated).data)


@tagged
class TryView(APIView):
    @extend_schema(summary="Test a credential with a real request", request=None, responses=VerdictSerializer)
    def post(self, request: ApiRequest, id: UUID) -> Response:
        credential = access_credential(request.member, id, need=Right.MANAGE)
        return Response(VerdictSerializer(testing.try_credential(request.member, credential)).data)


@tagged
class DisconnectView(APIView):
    @extend_schema(summary="Erase an OAuth credential's tokens", request=None, responses=CredentialSerializer)
    def post(self, request: ApiRequest, id: UUID) -> Response:
        connecting.disconnect(request.member, access_credential(request.member, id, need=Right.MANAGE))
        return Response(CredentialSerializer(access_credential(request.member, id, need=Right.SEE)).data)


@tagged
class PresetsView(APIView):
    @extend_schema(summary="List the presets for common services", responses=PresetsSerializer)
    def get(self, request: ApiRequest) -> Response:
        request.member.require(Right.SEE)
        return Response(PresetsSerializer({"results": PRESETS.values(), "next": None}).data)
