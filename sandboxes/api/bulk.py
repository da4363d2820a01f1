from typing import Any

from drf_spectacular.utils import extend_schema
from rest_framework import serializers
from rest_framework.response import Response
from rest_framework.views import APIView

from sandboxes.actions import bulk
from tenants.api.authentication import ApiRequest
from tenants.api.serializers import StrictSerializer, validated
from tenants.rights import Right


class BulkSerializer(StrictSerializer):
    action = serializers.ChoiceField(list(bulk.ACTIONS))
    sessions = serializers.ListField(
        child=serializers.UUIDField(), allow_empty=False, max_length=bulk.MAX_SESSIONS
    )


class BulkErrorSerializer(serializers.Serializer[Any]):
    code = serializers.CharField()
    message = serializers.CharField()


class BulkOutcomeSerializer(serializers.Serializer[Any]):
    id = serializers.UUIDField()
    name = serializers.CharField(allow_null=True, help_text="Null if there is no such session.")
    state = serializers.CharField(allow_null=True, help_text="Its new state, `deleted`, or null on an error.")
    error = BulkErrorSerializer(allow_null=True)


class BulkOutcomesSerializer(serializers.Serializer[Any]):
    results = BulkOutcomeSerializer(many=True)


class BulkView(APIView):
    @extend_schema(
        tags=["sessions"],
        summary="Pause, resume or delete many sessions",
        description="The reply is a 200 even if some fail: look at each `error`.",
        request=BulkSerializer,
        responses=BulkOutcomesSerializer,
    )
    def post(self, request: ApiRequest) -> Response:
        request.member.require(Right.WORK)
        outcomes = bulk.act_on_many(request.member, **validated(BulkSerializer, request.data))
        return Response(BulkOutcomesSerializer({"results": outcomes}).data)
