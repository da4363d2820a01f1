from uuid import UUID

from drf_spectacular.utils import extend_schema
from rest_framework import serializers
from rest_framework.response import Response
from rest_framework.views import APIView

from sandboxes.access import access_session
from sandboxes.actions.keys import create_session_key
from tenants.api.authentication import ApiRequest
from tenants.api.serializers import validated
from tenants.api.views import ApiKeyWishSerializer, NewApiKeySerializer, new_key_reply
from tenants.models import MAX_NAME_LENGTH
from tenants.rights import Right


class SessionKeyWishSerializer(ApiKeyWishSerializer):
    name = serializers.CharField(required=False, allow_blank=True, max_length=MAX_NAME_LENGTH)


@extend_schema(tags=["api-keys"])
class SessionKeysView(APIView):
    @extend_schema(
        summary="Create a short-lived key that is limited to this session",
        request=SessionKeyWishSerializer,
        responses={201: NewApiKeySerializer},
    )
    def post(self, request: ApiRequest, id: UUID) -> Response:
        session = access_session(request.member, id, need=Right.SEE)
        wish = validated(SessionKeyWishSerializer, request.data)
        return new_key_reply(*create_session_key(request.member, session, **wish))
