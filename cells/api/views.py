from collections.abc import AsyncIterator
from contextlib import aclosing
from uuid import UUID

from django.http import HttpResponseBase
from drf_spectacular.types import OpenApiTypes
from drf_spectacular.utils import extend_schema
from rest_framework.response import Response
from rest_framework.views import APIView

from cells.actions import contexts, running
from cells.actions.packages import install_command
from cells.actions.running import Finished, Printed, RunningCell
from cells.api.serializers import (
    CellSerializer,
    ContextSerializer,
    FinishedSerializer,
    InstallSerializer,
    InterruptSerializer,
    NewCellSerializer,
    NewContextSerializer,
    cell_data,
    finished_fields,
)
from cells.replies import Failure, Shown
from sandboxes.access import access_session
from sandboxes.api.command_serializers import WakeQuery
from sandboxes.api.commands import NDJSON, RESULT_OR_EVENTS, asks_to_wake, line, run_and_reply
from sandboxes.api.responses import WholeList, inert, page
from tenants.api.authentication import ApiRequest
from tenants.api.idempotency import idempotent
from tenants.api.serializers import validated
from tenants.errors import SpaceError
from tenants.rights import Right

_tagged = extend_schema(tags=["code"])


async def _lines(cell: RunningCell) -> AsyncIterator[bytes]:
    yield line("started", id=cell.id, context_id=cell.context.id)
    failure = None
    try:
        async with aclosing(cell.events()) as events:
            async for event in events:
                match event:
                    case None:
                        yield line("keepalive")
                    case Printed():
                        yield line(event.stream, data=event.text)
                    case Shown():
                        yield line("result", data=event.data, main=event.main)
                    case Failure():
                        failure = vars(event)
                    case Finished():
                        yield line(
                            "finished", error=failure, **FinishedSerializer(finished_fields(event)).data
                        )
    except SpaceError as error:
        yield line("error", code=error.code, message=error.message)


@_tagged
class CodeView(APIView):
    @extend_schema(
        summary="Run Python, JavaScript or SQL",
        request=NewCellSerializer,
        responses={(200, "application/json"): CellSerializer, (200, NDJSON): OpenApiTypes.STR},
    )
    def post(self, request: ApiRequest, id: UUID) -> HttpResponseBase:
        session = access_session(request.member, id, need=Right.WORK)
        fields = validated(NewCellSerializer, request.data)
        if fields.pop("stream"):
            return inert(_lines(running.start_cell(session, **fields)), NDJSON)
        return Response(cell_data(running.run_cell(session, **fields)))


@_tagged
class ContextsView(APIView):
    pagination_class = WholeList

    @extend_schema(summary="List contexts", parameters=[WakeQuery], responses=ContextSerializer(many=True))
    def get(self, request: ApiRequest, id: UUID) -> Response:
        session = access_session(request.member, id, need=Right.READ)
        found = contexts.list_contexts(session, wake=asks_to_wake(request))
        return page(request, ContextSerializer(found, many=True).data)

    @extend_schema(
        summary="Create a context", request=NewContextSerializer, responses={201: ContextSerializer}
    )
    @idempotent
    def post(self, request: ApiRequest, id: UUID) -> Response:
        session = access_session(request.member, id, need=Right.WORK)
        made = contexts.create_context(session, **validated(NewContextSerializer, request.data))
        return Response(ContextSerializer(made).data, status=201)


@_tagged
class ContextView(APIView):
    @extend_schema(summary="Delete a context and end its processes", responses={204: None})
    def delete(self, request: ApiRequest, id: UUID, context_id: str) -> Response:
        contexts.delete_context(access_session(request.member, id, need=Right.WORK), context_id)
        return Response(status=204)


@_tagged
class InterruptView(APIView):
    @extend_schema(
        summary="Stop a context's cell and keep its state",
        request=InterruptSerializer,
        responses=ContextSerializer,
    )
    def post(self, request: ApiRequest, id: UUID, context_id: str) -> Response:
        session = access_session(request.member, id, need=Right.WORK)
        context = contexts.interrupt_context(
            session, context_id, **validated(InterruptSerializer, request.data)
        )
        return Response(ContextSerializer(context).data)


@_tagged
class RestartView(APIView):
    @extend_schema(summary="Empty a context and end its processes", request=None, responses=ContextSerializer)
    def post(self, request: ApiRequest, id: UUID, context_id: str) -> Response:
        session = access_session(request.member, id, need=Right.WORK)
        return Response(ContextSerializer(contexts.restart_context(session, context_id)).data)


@_tagged
class PackagesView(APIView):
    @extend_schema(
        summary="Install packages with pip, npm or apt", request=InstallSerializer, responses=RESULT_OR_EVENTS
    )
    def post(self, request: ApiRequest, id: UUID) -> HttpResponseBase:
        session = access_session(request.member, id, need=Right.WORK)
        fields = validated(InstallSerializer, request.data)
        command = install_command(fields.pop("manager"), fields.pop("packages"))
        return run_and_reply(session, command=command, **fields)
