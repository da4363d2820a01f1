"""Asking for a host or a credential, and deciding."""

from uuid import UUID

from django.db.models import QuerySet
from drf_spectacular.utils import extend_schema
from rest_framework.response import Response
from rest_framework.views import APIView

from network.access import access_request, visible_requests
from network.actions import requests, rules
from network.api.rules import tagged
from network.api.serializers import (
    AccessRequestSerializer,
    AccessRequestsQuery,
    ApprovalSerializer,
    NewAccessRequestSerializer,
)
from network.models import AccessRequest
from sandboxes.access import access_session
from tenants.api.authentication import ApiRequest
from tenants.api.pagination import NewestFirst, paginated
from tenants.api.serializers import filters, validated
from tenants.rights import Right

_listing = extend_schema(parameters=[AccessRequestsQuery], responses=AccessRequestSerializer(many=True))


def _list(request: ApiRequest, found: QuerySet[AccessRequest]) -> Response:
    request.member.require(Right.READ)
    return paginated(request, found.filter(**filters(AccessRequestsQuery, request)), AccessRequestSerializer)


@tagged
class RequestsView(APIView):
    pagination_class = NewestFirst

    @extend_schema(summary="List the requests of all sessions")
    @_listing
    def get(self, request: ApiRequest) -> Response:
        return _list(request, visible_requests(request.member))


@tagged
class SessionRequestsView(APIView):
    pagination_class = NewestFirst

    @extend_schema(summary="List a session's requests")
    @_listing
    def get(self, request: ApiRequest, id: UUID) -> Response:
        session = access_session(request.member, id, need=Right.READ)
        return _list(request, visible_requests(request.member).filter(session=session))

    @extend_schema(
        summary="Ask for a host or a credential",
        description="A 200 is an earlier request for the same that still stands.",
        request=NewAccessRequestSerializer,
        responses={200: AccessRequestSerializer, 201: AccessRequestSerializer},
    )
    def post(self, request: ApiRequest, id: UUID) -> Response:
        session = access_session(request.member, id, need=Right.WORK)
        asked, new = requests.ask(session, **validated(NewAccessRequestSerializer, request.data))
        return Response(AccessRequestSerializer(asked).data, status=201 if new else 200)


@tagged
class RequestView(APIView):
    @extend_schema(summary="Get a request", responses=AccessRequestSerializer)
    def get(self, request: ApiRequest, id: UUID) -> Response:
        return Response(AccessRequestSerializer(access_request(request.member, id)).data)


@tagged
class ApproveView(APIView):
    @extend_schema(summary="Approve a request", request=ApprovalSerializer, responses=AccessRequestSerializer)
    def post(self, request: ApiRequest, id: UUID) -> Response:
        asked = access_request(request.member, id)
        rules.require_deciding(request.member)
        requests.approve(request.member, asked, **validated(ApprovalSerializer, request.data))
        return Response(AccessRequestSerializer(asked).data)


@tagged
class RefuseView(APIView):
    @extend_schema(summary="Refuse a request", request=None, responses=AccessRequestSerializer)
    def post(self, request: ApiRequest, id: UUID) -> Response:
        asked = access_request(request.member, id)
        requests.refuse(request.member, asked)
        return Response(AccessRequestSerializer(asked).data)
