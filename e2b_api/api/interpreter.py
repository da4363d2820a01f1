"""The code interpreter: cells and contexts."""

import asyncio
import time
from collections.abc import AsyncIterator
from contextlib import aclosing, suppress
from typing import Any
from uuid import UUID

from django.http import HttpResponse, HttpResponseBase
from rest_framework import serializers
from rest_framework.request import Request
from rest_framework.response import Response

from cells.actions import contexts
from cells.actions.running import Finished, Printed, RunningCell, start_cell
from cells.api.serializers import CodeSerializer, NewContextSerializer
from cells.replies import TABLE, Context, Failure, Shown
from e2b_api.api.base import InsideView
from e2b_api.api.requests import Lenient
from e2b_api.models import Ticket
from ports.admission import TRAFFIC_PREFIX
from sandboxes.api.commands import NDJSON, line
from sandboxes.api.fields import Env
from sandboxes.api.responses import inert
from sandboxes.limits import MAX_COMMAND_SECONDS
from sandboxes.models import Session
from sandboxes.threads import in_thread
from tenants.api.authentication import ApiRequest
from tenants.api.serializers import validated
from tenants.errors import SpaceError

_CHART = "application/vnd.space.chart+json"
_FORMS = {
    "text/plain": "text",
    "text/html": "html",
    "text/markdown": "markdown",
    "text/latex": "latex",
    "image/svg+xml": "svg",
    "image/png": "png",
    "image/jpeg": "jpeg",
    "application/pdf": "pdf",
    "application/json": "json",
    "application/javascript": "javascript",
    _CHART: "chart",
}

_interrupting: set[asyncio.Task[None]] = set()


class _Execute(Lenient, CodeSerializer):
    context_id = serializers.CharField(required=False, max_length=64)
    env_vars = Env(required=False)


class _NewContext(Lenient, NewContextSerializer):
    pass


def _result(shown: Shown) -> dict[str, Any]:
    result = {_FORMS[kind]: value for kind, value in shown.data.items() if kind in _FORMS}
    if len(text := result.get("text", "")) > 1 and text[0] == text[-1] and text[0] in "'\"":
        result["text"] = text[1:-1]
    if table := shown.data.get(TABLE):
        names = (column["name"] for column in table["columns"])
        result["data"] = {name: [row[index] for row in table["rows"]] for index, name in enumerate(names)}
    extra = {kind: value for kind, value in shown.data.items() if kind not in (*_FORMS, TABLE)}
    return result | {"is_main_result": shown.main} | ({"extra": extra} if extra else {})


def _printed(stream: str, text: str) -> bytes:
    return line(stream, text=text, timestamp=time.time_ns())


async def _lines(session: Session, cell: RunningCell) -> AsyncIterator[bytes]:
    over = False
    try:
        async with aclosing(cell.events()) as events:
            async for event in events:
                match event:
                    case None:
                        # An SDK's timeout is for silence, so a sign of life would keep it waiting for ever.
                        pass
                    case Printed():
                        yield _printed(event.stream, event.text)
                    case Shown():
                        yield line("result", **_result(event))
                        if event.data.get(TABLE, {}).get("truncated"):
                            yield _printed("stderr", "The result's `data` holds only part of the table.\n")
                    case Failure():
                        yield line("error", name=event.name, value=event.message, traceback=event.traceback)
                    case Finished():
                        over = True
                        if event.ending.truncated:
                            yield _printed("stderr", "Output beyond the limits was left out.\n")
                        yield line("number_of_executions", execution_count=event.ending.execution_count)
                        yield line("end_of_execution")
    except SpaceError:
        over = True
        raise  # That breaks the connection: to an SDK, a clean end means success.
    finally:
        if not over:
            _interrupting.add(task := asyncio.create_task(_interrupt(session, cell)))
            task.add_done_callback(_interrupting.discard)


async def _interrupt(session: Session, cell: RunningCell) -> None:
    """An SDK tells of its timeout only by leaving."""
    with suppress(SpaceError):
        await in_thread(lambda: contexts.interrupt_context(session, cell.context.id, UUID(cell.id)))


class _InterpreterView(InsideView):
    def refuse(self, error: SpaceError) -> HttpResponse:
        response = HttpResponse(
            error.message, "text/plain; charset=utf-8", error.status, headers=error.headers
        )
        vars(response)["_has_been_logged"] = True
        return response


class ExecuteView(_InterpreterView):
    def post(self, request: ApiRequest) -> HttpResponseBase:
        session, asked = self.running(request).session, validated(_Execute, request.data)
        cell = start_cell(
            session,
            asked["code"],
            language=asked.get("language"),
            context=asked.get("context_id"),
            env=asked.get("env_vars"),
            timeout=MAX_COMMAND_SECONDS,
            with_changes=False,
            showing=("charts", "show_saved"),
        )
        return inert(_lines(session, cell), NDJSON)


def _context(context: Context) -> dict[str, str]:
    return {"id": context.id, "language": context.language, "cwd": context.cwd}


class _ContextsView(_InterpreterView):
    def ticket(self, request: Request, named: UUID | None) -> Ticket | None:
        """The SDKs send these routes no other token."""
        return super().ticket(request, named) or self.ticket_in(
            request, "E2B-Traffic-Access-Token", TRAFFIC_PREFIX
        )


class ContextsView(_ContextsView):
    def get(self, request: ApiRequest) -> Response:
        return Response(
            [_context(each) for each in contexts.list_contexts(self.running(request).session, wake=True)]
        )

    def post(self, request: ApiRequest) -> Response:
        session = self.running(request).session
        return Response(_context(contexts.create_context(session, **validated(_NewContext, request.data))))


class ContextView(_ContextsView):
    def delete(self, request: ApiRequest, id: str) -> Response:
        contexts.delete_context(self.running(request).session, id)
        return Response(status=204)


class RestartView(_ContextsView):
    def post(self, request: ApiRequest, id: str) -> Response:
        contexts.restart_context(self.running(request).session, id)
        return Response(status=204)
