from uuid import UUID

from drf_spectacular.utils import OpenApiParameter, extend_schema
from rest_framework.response import Response
from rest_framework.views import APIView

from sandboxes.access import access_session, events_for, visible_sessions
from sandboxes.actions import sessions
from sandboxes.api.serializers import (
    EventSerializer,
    NewSessionSerializer,
    SessionChangesSerializer,
    SessionSerializer,
)
from sandboxes.filters import Filters
from sandboxes.models import State
from tenants.api.authentication import ApiRequest
from tenants.api.idempotency import idempotent
from tenants.api.pagination import NewestFirst, paginated
from tenants.api.serializers import represented, validated
from tenants.rights import Right

_tagged = extend_schema(tags=["sessions"])


@_tagged
class SessionsView(APIView):
    pagination_class = NewestFirst

    @extend_schema(
        summary="List sessions",
        parameters=[
            OpenApiParameter("q", description="Words that are each in its name or labels, or start its id."),
            OpenApiParameter("state", enum=State.values),
            OpenApiParameter("backend"),
            OpenApiParameter("label", many=True, explode=True, description="`name` or `name=value`."),
        ],
        responses=SessionSerializer(many=True),
    )
    def get(self, request: ApiRequest) -> Response:
        found = Filters.read(request.query_params).narrow(visible_sessions(request.member))
        return paginated(request, found, SessionSerializer)

    @extend_schema(
        summary="Create a session", request=NewSessionSerializer, responses={201: SessionSerializer}
    )
    @idempotent
    def post(self, request: ApiRequest) -> Response:
        request.member.require(Right.WORK)
        session = sessions.create_session(request.member, **validated(NewSessionSerializer, request.data))
        return Response(represented(SessionSerializer, session), status=201)


@_tagged
class SessionView(APIView):
    @extend_schema(summary="Get a session", responses=SessionSerializer)
    def get(self, request: ApiRequest, id: UUID) -> Response:
        return Response(represented(SessionSerializer, access_session(request.member, id, need=Right.SEE)))

    @extend_schema(summary="Change a session", request=SessionChangesSerializer, responses=SessionSerializer)
    def patch(self, request: ApiRequest, id: UUID) -> Response:
        session = access_session(request.member, id, need=Right.WORK)
        sessions.update_session(session, **validated(SessionChangesSerializer, request.data))
        return Response(represented(SessionSerializer, session))

    @extend_schema(summary="Delete a session and its snapshots", responses={204: None})
    def delete(self, request: ApiRequest, id: UUID) -> Response:
        sessions.delete_session(access_session(request.member, id, need=Right.WORK))
        return Response(status=204)


@_tagged
class PauseView(APIView):
    @extend_schema(summary="Pause a session", request=None, responses=SessionSerializer)
    def post(self, request: ApiRequest, id: UUID) -> Response:
        session = access_session(request.member, id, need=Right.WORK)
        sessions.pause_session(session)
        return Response(represented(SessionSerializer, session))


@_tagged
class ResumeView(APIView):
    @extend_schema(summary="Resume a session", request=None, responses=SessionSerializer)
    def post(self, request: ApiRequest, id: UUID) -> Response:
        session = access_session(request.member, id, need=Right.WORK)
        sessions.resume_session(session)
        return Response(represented(SessionSerializer, session))


@_tagged
class EventsView(APIView):
    pagination_class = NewestFirst

    @extend_schema(summary="List what happened to a session", responses=EventSerializer(many=True))
    def get(self, request: ApiRequest, id: UUID) -> Response:
        session = access_session(request.member, id, need=Right.SEE)
        return paginated(request, events_for(request.member, session), EventSerializer)
