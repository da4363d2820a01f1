from uuid import UUID

from drf_spectacular.utils import extend_schema
from rest_framework.response import Response
from rest_framework.views import APIView

from credentials import access
from credentials.actions import grants
from credentials.api.serializers import GrantSerializer, NewGrantSerializer
from credentials.api.views import tagged
from sandboxes.access import access_session
from tenants.api.authentication import ApiRequest
from tenants.api.pagination import NewestFirst, paginated
from tenants.api.serializers import validated
from tenants.rights import Right


@tagged
class HoldersView(APIView):
    pagination_class = NewestFirst

    @extend_schema(summary="List the sessions that are granted it", responses=GrantSerializer(many=True))
    def get(self, request: ApiRequest, id: UUID) -> Response:
        credential = access.access_credential(request.member, id, need=Right.SEE)
        return paginated(request, access.grants_of_credential(request.member, credential), GrantSerializer)


@tagged
class GrantsView(APIView):
    pagination_class = NewestFirst

    @extend_schema(summary="List a session's grants", responses=GrantSerializer(many=True))
    def get(self, request: ApiRequest, id: UUID) -> Response:
        session = access_session(request.member, id, need=Right.SEE)
        return paginated(request, access.grants_of_session(session), GrantSerializer)

    @extend_schema(
        summary="Grant a session a credential",
        description="Granting it again sets a new expiry.",
        request=NewGrantSerializer,
        responses={201: GrantSerializer},
    )
    def post(self, request: ApiRequest, id: UUID) -> Response:
        session = access_session(request.member, id, need=Right.WORK)
        fields = validated(NewGrantSerializer, request.data)
        credential = access.credential_named(request.member, fields["credential"], field="credential")
        made = grants.grant(request.member, session, credential, fields.get("expires_at"))
        return Response(GrantSerializer(made).data, status=201)


@tagged
class GrantView(APIView):
    @extend_schema(summary="Revoke a grant", responses={204: None})
    def delete(self, request: ApiRequest, id: UUID, grant_id: UUID) -> Response:
        session = access_session(request.member, id, need=Right.WORK)
        grants.revoke_grant(request.member, access.access_grant(session, grant_id))
        return Response(status=204)
