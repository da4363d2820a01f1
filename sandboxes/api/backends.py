from typing import Any
from uuid import UUID

from drf_spectacular.utils import extend_schema
from rest_framework import serializers
from rest_framework.response import Response
from rest_framework.views import APIView

from sandboxes.access import access_session
from sandboxes.actions.backends import move_session
from sandboxes.api.serializers import RouteSerializer, SessionSerializer
from sandboxes.fleet import offers
from tenants.api.authentication import ApiRequest
from tenants.api.serializers import validated
from tenants.isolation import Level
from tenants.rights import Right


class BackendSerializer(serializers.Serializer[Any]):
    name = serializers.CharField()
    level = serializers.ChoiceField(Level.choices)
    isolation = serializers.CharField()
    memory_snapshots = serializers.BooleanField(help_text="If false, its snapshots hold only files.")
    diff_from_outside = serializers.BooleanField(help_text="If false, a diff rests on the sandbox's word.")
    losses = serializers.ListField(child=serializers.CharField(), help_text="What it lacks here.")
    allowed = serializers.BooleanField(help_text="By the tenant's `minimum_isolation`.")
    connected = serializers.BooleanField(help_text="A node that offers it is connected.")


class BackendsSerializer(serializers.Serializer[Any]):
    minimum_isolation = serializers.ChoiceField(Level.choices, help_text="The tenant's.")
    default = serializers.CharField(allow_null=True, help_text="What a request without a wish gets.")
    results = BackendSerializer(many=True, help_text="Best first. A name is there once for each level.")


class SessionMoveSerializer(RouteSerializer):
    def validate(self, fields: dict[str, Any]) -> dict[str, Any]:
        if not any(fields.values()):
            raise serializers.ValidationError({"backend": "Give a backend, or a minimum_isolation."})
        return fields


@extend_schema(tags=["sessions"])
class BackendsView(APIView):
    @extend_schema(summary="List the backends on offer", responses=BackendsSerializer)
    def get(self, request: ApiRequest) -> Response:
        request.member.require(Right.SEE)
        tenant = request.member.tenant
        found = offers.offered_to(tenant)
        default = next((each.name for each in found if each.allowed), None)
        listed = {"minimum_isolation": tenant.minimum_isolation, "default": default, "results": found}
        return Response(BackendsSerializer(listed).data)


@extend_schema(tags=["sessions"])
class MoveView(APIView):
    @extend_schema(
        summary="Move a session to another backend",
        description="It keeps its files and history. Its processes end, and /tmp is emptied.",
        request=SessionMoveSerializer,
        responses=SessionSerializer,
    )
    def post(self, request: ApiRequest, id: UUID) -> Response:
        session = access_session(request.member, id, need=Right.WORK)
        move_session(session, **validated(SessionMoveSerializer, request.data))
        return Response(SessionSerializer(session).data)
