from typing import Any
from uuid import UUID

from drf_spectacular.utils import extend_schema
from rest_framework import serializers
from rest_framework.response import Response
from rest_framework.views import APIView

from ports.access import access_share_link, check_port, share_links_of
from ports.actions.listening import list_ports
from ports.actions.sharing import create_share_link, revoke_share_link, share_url
from ports.limits import MAX_PORT, MAX_SHARE_SECONDS, SHARE_SECONDS
from ports.origins import Preview
from sandboxes.access import access_session
from tenants.api.authentication import ApiRequest
from tenants.api.pagination import NewestFirst, paginated
from tenants.api.serializers import StrictSerializer, validated
from tenants.models import MAX_NAME_LENGTH
from tenants.rights import Right

_tagged = extend_schema(tags=["ports"])


class PreviewSerializer(serializers.Serializer[Any]):
    port = serializers.IntegerField()
    url = serializers.CharField(help_text="The origin of its preview, which is private.")


class ListeningPortSerializer(PreviewSerializer):
    address = serializers.CharField(help_text="What it is bound to in the sandbox.")
    pid = serializers.IntegerField(allow_null=True)
    process = serializers.CharField(allow_null=True)
    command = serializers.CharField(allow_null=True)


class ListeningPortsSerializer(serializers.Serializer[Any]):
    results = ListeningPortSerializer(many=True)
    next = serializers.CharField(allow_null=True, help_text="Always null.")


class ShareLinkSerializer(StrictSerializer):
    id = serializers.UUIDField(read_only=True)
    port = serializers.IntegerField(min_value=1, max_value=MAX_PORT)
    name = serializers.CharField(max_length=MAX_NAME_LENGTH, allow_blank=True, default="")
    read_only = serializers.BooleanField(  # type: ignore[assignment]
        default=False, help_text="Only GET, HEAD and OPTIONS, and no websockets."
    )
    expires_in = serializers.IntegerField(
        min_value=1, max_value=MAX_SHARE_SECONDS, default=SHARE_SECONDS, write_only=True, help_text="Seconds."
    )
    created_by = serializers.CharField(read_only=True)
    created_at = serializers.DateTimeField(read_only=True)
    expires_at = serializers.DateTimeField(read_only=True)
    last_used_at = serializers.DateTimeField(read_only=True, allow_null=True, help_text="To within an hour.")


class NewShareLinkSerializer(ShareLinkSerializer):
    url = serializers.CharField(read_only=True, help_text="For a browser. Shown only in this reply.")
    token = serializers.CharField(read_only=True, help_text="For a program. Shown only in this reply.")


@_tagged
class PortsView(APIView):
    @extend_schema(
        summary="List the ports that listen, without waking the session",
        operation_id="sessions_ports_list",
        responses=ListeningPortsSerializer,
    )
    def get(self, request: ApiRequest, id: UUID) -> Response:
        found = list_ports(access_session(request.member, id, need=Right.READ))
        return Response(ListeningPortsSerializer({"results": found, "next": None}).data)


@_tagged
class PortView(APIView):
    @extend_schema(summary="Get a port's preview address, listening or not", responses=PreviewSerializer)
    def get(self, request: ApiRequest, id: UUID, port: int) -> Response:
        session = access_session(request.member, id, need=Right.READ)
        return Response({"port": port, "url": Preview(session.pk, check_port(port)).origin})


@_tagged
class ShareLinksView(APIView):
    pagination_class = NewestFirst

    @extend_schema(summary="List a session's share links", responses=ShareLinkSerializer(many=True))
    def get(self, request: ApiRequest, id: UUID) -> Response:
        session = access_session(request.member, id, need=Right.READ)
        return paginated(request, share_links_of(session), ShareLinkSerializer)

    @extend_schema(
        summary="Share a port's preview", request=ShareLinkSerializer, responses={201: NewShareLinkSerializer}
    )
    def post(self, request: ApiRequest, id: UUID) -> Response:
        session = access_session(request.member, id, need=Right.WORK)
        fields = validated(ShareLinkSerializer, request.data)
        link, token = create_share_link(request.member, session, **fields)
        return Response(
            {**ShareLinkSerializer(link).data, "url": share_url(link, token), "token": token}, 201
        )


@_tagged
class ShareLinkView(APIView):
    @extend_schema(summary="Revoke a share link", responses={204: None})
    def delete(self, request: ApiRequest, id: UUID, link_id: UUID) -> Response:
        revoke_share_link(access_share_link(access_session(request.member, id, need=Right.WORK), link_id))
        return Response(status=204)
