"""The operator's routes for nodes, and the one by which a machine joins."""

from typing import Any
from uuid import UUID

from drf_spectacular.utils import extend_schema
from rest_framework.request import Request
from rest_framework.response import Response
from rest_framework.views import APIView

from dashboard.api.node_serializers import (
    DrainSerializer,
    InvitedNodeSerializer,
    JoinedNodeSerializer,
    NewNodeSerializer,
    NodeChangesSerializer,
    NodeSecretSerializer,
    OperatedNodeSerializer,
)
from dashboard.api.operator import OperatorView
from sandboxes.actions import nodes
from tenants.access import bearer_token
from tenants.api.authentication import ApiRequest
from tenants.api.pagination import NewestFirst
from tenants.api.serializers import validated
from tenants.errors import Unauthenticated

_tagged = extend_schema(tags=["operator"])


def described(node: UUID | nodes.ListedNode) -> dict[str, Any]:
    return dict(OperatedNodeSerializer(nodes.find_node(node) if isinstance(node, UUID) else node).data)


@_tagged
class OperatedNodesView(OperatorView):
    pagination_class = NewestFirst

    @extend_schema(summary="List all nodes", responses=OperatedNodeSerializer(many=True))
    def get(self, request: ApiRequest) -> Response:
        pages = NewestFirst()
        found = pages.paginate_queryset(nodes.all_nodes(), request) or []
        return pages.get_paginated_response([described(node) for node in found])

    @extend_schema(
        summary="Add a node, with the token by which it joins",
        request=NewNodeSerializer,
        responses={201: InvitedNodeSerializer},
    )
    def post(self, request: ApiRequest) -> Response:
        node, token = nodes.invite(**validated(NewNodeSerializer, request.data))
        return Response(described(node) | {"token": token}, status=201)


@_tagged
class OperatedNodeView(OperatorView):
    @extend_schema(summary="Get a node", responses=OperatedNodeSerializer)
    def get(self, request: ApiRequest, id: UUID) -> Response:
        return Response(described(id))

    @extend_schema(summary="Change a node", request=NodeChangesSerializer, responses=OperatedNodeSerializer)
    def patch(self, request: ApiRequest, id: UUID) -> Response:
        nodes.change(nodes.find_node(id), **validated(NodeChangesSerializer, request.data))
        return Response(described(id))

    @extend_schema(summary="Revoke a node", responses={204: None})
    def delete(self, request: ApiRequest, id: UUID) -> Response:
        nodes.revoke(nodes.find_node(id))
        return Response(status=204)


@_tagged
class DrainView(OperatorView):
    @extend_schema(
        summary="Move a node's sessions to others", request=DrainSerializer, responses=OperatedNodeSerializer
    )
    def post(self, request: ApiRequest, id: UUID) -> Response:
        nodes.drain(nodes.find_node(id), **validated(DrainSerializer, request.data))
        return Response(described(id))

    @extend_schema(summary="Let a node take sessions again", responses={200: OperatedNodeSerializer})
    def delete(self, request: ApiRequest, id: UUID) -> Response:
        nodes.end_drain(nodes.find_node(id))
        return Response(described(id))


@_tagged
class JoinView(APIView):
    authentication_classes = permission_classes = ()

    @extend_schema(
        summary="Join as a node",
        description="`space node --join` calls this, with the join token in place of an API key.",
        request=NodeSecretSerializer,
        responses=JoinedNodeSerializer,
    )
    def post(self, request: Request) -> Response:
        token = bearer_token(request.headers.get("Authorization", ""))
        if not nodes.invited_by(token).exists():  # Before a stranger's body is read.
            raise Unauthenticated(nodes.BAD_TOKEN)
        node = nodes.join(token, validated(NodeSecretSerializer, request.data)["secret_sha256"])
        return Response(JoinedNodeSerializer(node).data)
