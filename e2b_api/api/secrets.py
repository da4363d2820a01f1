"""Secrets. No reply holds a value."""

from typing import Any

from rest_framework.response import Response

from e2b_api.access import access_secret, visible_secrets
from e2b_api.actions import secrets
from e2b_api.api.base import E2bView
from e2b_api.api.control import paged
from e2b_api.api.requests import NewSecretSerializer, PageQuery, SecretValueSerializer
from e2b_api.models import Secret
from tenants.api.authentication import ApiRequest
from tenants.api.serializers import filters, validated
from tenants.rights import Right


def _shown(secret: Secret) -> dict[str, Any]:
    return {
        "secretID": str(secret.pk),
        "name": secret.name,
        "currentVersion": secret.version,
        "metadata": secret.metadata,
        "randomizedPlaceholder": False,
        "placeholder": f"{secrets.REFERENCE}secrets.{secret.name}}}",
        "createdAt": secret.created_at,
        "updatedAt": secret.updated_at,
    }


class SecretsView(E2bView):
    def get(self, request: ApiRequest) -> Response:
        return paged(visible_secrets(request.member), "created_at", filters(PageQuery, request), _shown)

    def post(self, request: ApiRequest) -> Response:
        request.member.require(Right.MANAGE)
        made = secrets.create_secret(request.member, **validated(NewSecretSerializer, request.data))
        return Response(_shown(made), status=201)


class SecretView(E2bView):
    counts_as = "credentials/<uuid:id>"

    def get(self, request: ApiRequest, id: str) -> Response:
        return Response(_shown(access_secret(request.member, id)))

    def post(self, request: ApiRequest, id: str) -> Response:
        secret = access_secret(request.member, id)
        request.member.require(Right.MANAGE)
        secrets.update_secret(request.member, secret, **validated(SecretValueSerializer, request.data))
        return Response(_shown(secret))

    def delete(self, request: ApiRequest, id: str) -> Response:
        secrets.delete_secret(request.member, access_secret(request.member, id))
        return Response(status=204)
