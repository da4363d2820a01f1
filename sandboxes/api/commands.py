from collections.abc import AsyncIterator
from contextlib import aclosing
from typing import Any
from uuid import UUID

from django.http import HttpResponseBase
from drf_spectacular.types import OpenApiTypes
from drf_spectacular.utils import extend_schema
from rest_framework.response import Response
from rest_framework.views import APIView

from sandboxes.access import access_session
from sandboxes.actions import commands, terminals
from sandboxes.actions.commands import Watch
from sandboxes.api.command_serializers import (
    CommandResultSerializer,
    CommandSerializer,
    InputQuery,
    NewCommandSerializer,
    OutputQuery,
    TerminalSerializer,
    WakeQuery,
)
from sandboxes.api.responses import RAW_REQUEST, WholeList, inert, page
from sandboxes.models import Session
from sandboxes.output import TEXT, Result, decoders
from sandboxes.replies import Gap, Output
from tenants.api.authentication import ApiRequest
from tenants.api.formats import encode_json
from tenants.api.serializers import query, represented, validated
from tenants.bodies import upload
from tenants.errors import SpaceError
from tenants.rights import Right

NDJSON = "application/x-ndjson"
RESULT_OR_EVENTS = {(200, "application/json"): CommandResultSerializer, (200, NDJSON): OpenApiTypes.STR}

_tagged = extend_schema(tags=["commands"])


def _collected(result: Result) -> Response:
    return Response(represented(CommandResultSerializer, vars(result) | vars(result.command)))


def line(kind: str, **fields: Any) -> bytes:
    return encode_json({"type": kind, **fields}) + b"\n"


async def _lines(watch: Watch, encoding: str) -> AsyncIterator[bytes]:
    offset = watch.offset
    readers = decoders(encoding, after_cut=offset > 0)
    yield line("started", **represented(CommandSerializer, watch.command))
    try:
        async with aclosing(watch.events()) as events:
            async for event in events:
                if event is None:
                    yield line("keepalive")
                elif isinstance(event, Output):
                    offset += len(event.data)
                    reader = readers[event.stream]
                    if data := reader.decode(event.data):
                        yield line(event.stream, data=data, offset=offset - reader.held_back)
                elif isinstance(event, Gap):
                    offset += event.bytes
                    readers = decoders(encoding, after_cut=True)
                    yield line("gap", bytes=event.bytes, offset=offset)
                else:
                    for stream, reader in readers.items():
                        if rest := reader.decode(b"", final=True):
                            yield line(stream, data=rest, offset=offset)
                    yield line("exited", **represented(CommandSerializer, event))
    except SpaceError as error:
        yield line("error", code=error.code, message=error.message)


def run_and_reply(
    session: Session, *, stream: bool, background: bool = False, encoding: str = TEXT, **fields: Any
) -> HttpResponseBase:
    if stream:
        return inert(_lines(commands.stream_command(session, **fields), encoding), NDJSON)
    return _collected(commands.run_command(session, background=background, encoding=encoding, **fields))


def _may_wake(request: ApiRequest) -> bool:
    return request.member.may(Right.WORK)


def asks_to_wake(request: ApiRequest) -> bool:
    return validated(WakeQuery, query(request))["wake"] and _may_wake(request)


@_tagged
class CommandsView(APIView):
    pagination_class = WholeList

    @extend_schema(
        summary="List running and recent commands",
        parameters=[WakeQuery],
        responses=CommandSerializer(many=True),
    )
    def get(self, request: ApiRequest, id: UUID) -> Response:
        session = access_session(request.member, id, need=Right.READ)
        found = commands.list_commands(session, wake=asks_to_wake(request))
        return page(request, CommandSerializer(found, many=True).data)

    @extend_schema(summary="Run a command", request=NewCommandSerializer, responses=RESULT_OR_EVENTS)
    def post(self, request: ApiRequest, id: UUID) -> HttpResponseBase:
        session = access_session(request.member, id, need=Right.WORK)
        return run_and_reply(session, **validated(NewCommandSerializer, request.data))


@_tagged
class CommandView(APIView):
    @extend_schema(summary="Get a command", responses=CommandSerializer)
    def get(self, request: ApiRequest, id: UUID, command_id: UUID) -> Response:
        session = access_session(request.member, id, need=Right.READ)
        command = commands.get_command(session, str(command_id), wake=_may_wake(request))
        return Response(CommandSerializer(command).data)


@_tagged
class OutputView(APIView):
    @extend_schema(
        summary="Read or follow a command's output", parameters=[OutputQuery], responses=RESULT_OR_EVENTS
    )
    def get(self, request: ApiRequest, id: UUID, command_id: UUID) -> HttpResponseBase:
        session = access_session(request.member, id, need=Right.READ)
        fields = validated(OutputQuery, query(request))
        fields["wake"] = _may_wake(request)
        if not fields.pop("follow"):
            return _collected(commands.read_output(session, str(command_id), **fields))
        encoding = fields.pop("encoding")
        return inert(_lines(commands.follow_command(session, str(command_id), **fields), encoding), NDJSON)


@_tagged
class InputView(APIView):
    @extend_schema(
        summary="Send input to a command", parameters=[InputQuery], request=RAW_REQUEST, responses={204: None}
    )
    def post(self, request: ApiRequest, id: UUID, command_id: UUID) -> Response:
        session = access_session(request.member, id, need=Right.WORK)
        fields = validated(InputQuery, query(request))
        commands.send_input(session, str(command_id), upload(request), **fields)
        return Response(status=204)


@_tagged
class StopView(APIView):
    @extend_schema(
        summary="Stop a command and all that it started", request=None, responses=CommandSerializer
    )
    def post(self, request: ApiRequest, id: UUID, command_id: UUID) -> Response:
        session = access_session(request.member, id, need=Right.WORK)
        return Response(CommandSerializer(commands.stop_command(session, str(command_id))).data)


@extend_schema(tags=["terminals"])
class TerminalsView(APIView):
    pagination_class = WholeList

    @extend_schema(summary="List terminals", parameters=[WakeQuery], responses=TerminalSerializer(many=True))
    def get(self, request: ApiRequest, id: UUID) -> Response:
        session = access_session(request.member, id, need=Right.READ)
        found = terminals.list_terminals(session, wake=asks_to_wake(request))
        return page(request, TerminalSerializer(found, many=True).data)


@extend_schema(tags=["terminals"])
class TerminalView(APIView):
    @extend_schema(summary="Close a terminal", responses={204: None})
    def delete(self, request: ApiRequest, id: UUID, name: str) -> Response:
        terminals.close_terminal(access_session(request.member, id, need=Right.WORK), name)
        return Response(status=204)
