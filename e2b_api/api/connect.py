"""The Connect protocol with its JSON codec, in which the SDKs call a sandbox's processes and files."""

import asyncio
import base64
import json
import posixpath
import struct
import time
from collections.abc import AsyncGenerator, AsyncIterator, Callable
from contextlib import aclosing, suppress
from dataclasses import dataclass
from typing import Any

from django.conf import settings
from django.http import HttpResponse, HttpResponseBase
from rest_framework import serializers

from e2b_api.api.base import InsideView, json_reply
from sandboxes.api.responses import inert
from sandboxes.limits import MAX_COMMAND_SECONDS
from sandboxes.models import Session
from sandboxes.stored_files import HOME
from tenants.api.authentication import ApiRequest
from tenants.api.formats import encode_json
from tenants.api.serializers import validated
from tenants.bodies import upload
from tenants.errors import Invalid, SpaceError

Json = dict[str, Any]
Messages = AsyncGenerator[Json, None]

_STREAM = "application/connect+json"
_FRAME = struct.Struct(">BI")
_LAST = 2
_CODES = {
    400: "invalid_argument",
    401: "unauthenticated",
    403: "permission_denied",
    404: "not_found",
    409: "resource_exhausted",
    413: "resource_exhausted",
    429: "resource_exhausted",
    501: "unimplemented",
    502: "unavailable",
    503: "unavailable",
    504: "deadline_exceeded",
}
_ENDED = "The sandbox was killed or reached its end of life, or it was paused or rewound."


class DeadlineExceeded(SpaceError):
    status = 504

    def __init__(self) -> None:
        super().__init__("The call's deadline has passed.")


def path_of(user: str | None, path: str) -> str:
    """A relative one starts at that user's home."""
    home = "/root" if user == "root" else f"/home/{user}" if user else HOME
    return posixpath.join(home, "" if path == "~" else path.removeprefix("~/"))


@dataclass(frozen=True)
class Call:
    session: Session
    messages: list[Any]
    user: str | None
    seconds: float | None

    def read(self, serializer: type[serializers.Serializer[Any]]) -> Json:
        return validated(serializer, self.messages[0] if self.messages else {})

    def path(self, given: str) -> str:
        return path_of(self.user, given)


def _error(error: SpaceError) -> Json:
    if error.code in ("interrupted", "sandbox_died"):
        return {"code": "unavailable", "message": f"{_ENDED} {error.message}"}
    code = "already_exists" if error.code == "exists" else _CODES.get(error.status, "internal")
    return {"code": code, "message": error.message}


def _frame(message: Json, flags: int = 0) -> bytes:
    return _FRAME.pack(flags, len(body := encode_json(message))) + body


def _unframed(body: bytes) -> list[bytes]:
    found: list[bytes] = []
    offset = 0
    while offset < len(body):
        flags, size = _FRAME.unpack_from(body, offset)
        offset += _FRAME.size + size
        if flags or offset > len(body) or len(found) == 10_000:
            raise ValueError
        found.append(body[offset - size : offset])
    return found


async def _frames(messages: Messages, seconds: float | None) -> AsyncIterator[bytes]:
    deadline, end = seconds and time.monotonic() + seconds, {}
    try:
        async with aclosing(messages):
            while message := await asyncio.wait_for(
                anext(messages, None), deadline and deadline - time.monotonic()
            ):
                yield _frame(message)
    except TimeoutError:
        end = {"error": _error(DeadlineExceeded())}
    except SpaceError as error:
        end = {"error": _error(error)}
    yield _frame(end, _LAST)


class ConnectView(InsideView):
    """A method returns its reply, or what yields its stream on the server's loop."""

    methods: dict[str, Callable[[Call], Json | Messages]] = {}

    @property
    def _framed(self) -> bool:
        return self.request.headers.get("Content-Type", "").startswith(_STREAM)

    def refuse(self, error: SpaceError) -> HttpResponse:
        if self._framed:
            return HttpResponse(_frame({"error": _error(error)}, _LAST), _STREAM)
        return json_reply(_error(error), error.status, error.headers)

    def post(self, request: ApiRequest, method: str) -> HttpResponseBase:
        if method not in self.methods:
            raise SpaceError("Space Portal doesn't serve this call.", status=501)
        session = self.running(request).session
        body = upload(request, settings.SPACE_MAX_JSON_BYTES).read()
        try:
            messages = [json.loads(each or b"{}") for each in (_unframed(body) if self._framed else [body])]
        except (ValueError, RecursionError, struct.error):
            raise Invalid("The body is not uncompressed JSON.") from None
        call = Call(session, messages, _user(request), _seconds(request))
        reply = self.methods[method](call)
        if not isinstance(reply, dict):
            return inert(_frames(reply, call.seconds), _STREAM)
        return HttpResponse(_frame(reply) + _frame({}, _LAST), _STREAM) if self._framed else json_reply(reply)


def _user(request: ApiRequest) -> str | None:
    """It only selects a user, and proves nothing."""
    scheme, _, encoded = request.headers.get("Authorization", "").partition(" ")
    with suppress(ValueError):
        if scheme == "Basic":
            return base64.b64decode(encoded).decode().partition(":")[0][:64] or None
    return None


def _seconds(request: ApiRequest) -> float | None:
    given = request.headers.get("Connect-Timeout-Ms", "")
    return min(int(given[:10]) / 1000, MAX_COMMAND_SECONDS) or None if given.isdecimal() else None
