import asyncio
from typing import Any

from django.conf import settings
from django.http import HttpResponse
from drf_spectacular.types import OpenApiTypes
from drf_spectacular.utils import extend_schema
from rest_framework import serializers
from rest_framework.request import Request
from rest_framework.response import Response
from rest_framework.views import APIView

from sandboxes.api.serializers import OptionsSerializer
from tenants.api.authentication import ApiRequest, KeyAuthentication
from tenants.api.serializers import filters
from tenants.bodies import upload
from tenants.rights import Right
from toolbox.catalogue import find_tool, tools_for

_tagged = extend_schema(tags=["tools"])


class ToolsQuery(OptionsSerializer):
    shape = serializers.ChoiceField(
        ["plain", "openai"],
        default="plain",
        help_text="`plain` is `name, description, input_schema`. `openai` wraps each as a `function`.",
    )


class ToolListSerializer(serializers.Serializer[Any]):
    results = serializers.ListField(child=serializers.DictField())
    next = serializers.URLField(allow_null=True)


class ToolImageSerializer(serializers.Serializer[Any]):
    mime_type = serializers.CharField()

    def get_fields(self) -> dict[str, Any]:
        # As an attribute, it would hide the serializer's own.
        return super().get_fields() | {"data": serializers.CharField(help_text="In base64.")}


class ToolAnswerSerializer(serializers.Serializer[Any]):
    text = serializers.CharField()
    images = ToolImageSerializer(many=True)
    is_error = serializers.BooleanField(help_text="The code or command failed.")


@_tagged
class ToolsView(APIView):
    @extend_schema(
        summary="List the tools that the caller may use",
        parameters=[ToolsQuery],
        responses=ToolListSerializer,
    )
    def get(self, request: ApiRequest) -> Response:
        member, shape = request.member, filters(ToolsQuery, request)["shape"]
        member.require(Right.SEE)
        results = []
        for tool in tools_for(member):
            about, schema = {"name": tool.name, "description": tool.description}, tool.schema(member)
            wrapped = {"type": "function", "function": {**about, "parameters": schema}}
            results.append(wrapped if shape == "openai" else {**about, "input_schema": schema})
        return Response({"results": results, "next": None})


@_tagged
class CallView(APIView):
    @extend_schema(summary="Call a tool", request=OpenApiTypes.OBJECT, responses=ToolAnswerSerializer)
    def post(self, request: ApiRequest, tool: str) -> Response:
        return Response(ToolAnswerSerializer(find_tool(tool).call(request.member, request.data)).data)


@extend_schema(exclude=True)
class McpView(APIView):
    authentication_classes = [KeyAuthentication]

    def initial(self, request: Request, *args: Any, **options: Any) -> None:
        if request.method == "POST":  # To any other, a client expects 405 whatever its key.
            super().initial(request, *args, **options)

    def post(self, request: ApiRequest) -> HttpResponse:
        from toolbox import mcp_server  # Its library takes a second to import.

        request.member.require(Right.SEE)
        body = upload(request, settings.SPACE_MAX_JSON_BYTES).read()
        return asyncio.run(mcp_server.exchange(request.member, request.headers, body))
