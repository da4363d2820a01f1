"""`http://space.internal`, where code in a sandbox asks a person for a host or a credential."""

import asyncio
import json
import re
from collections.abc import Awaitable, Callable

from space_runtime.node.link import PortalLink
from space_runtime.wire import Message, WireError

MAX_BODY_BYTES = 16 * 1024
_MOST_CHARACTERS = {"host": 2048, "credential": 200, "reason": 1000}
# One session's questions reach the portal one at a time, and no faster than this.
_SPACING_SECONDS = 0.1
_LOOK = re.compile(r"/ask/([\w-]{1,64})", re.A)
_STATUSES = {"invalid": 400, "not_found": 404, "too_large": 413, "unknown_op": 501}
_PASSING_FAILURES = ("interrupted", "unavailable", "internal", "key_unavailable")
_USAGE = {
    "POST /ask": 'Send {"host": "api.example.com"} or {"credential": "NAME"}, with a "reason".',
    "GET /ask/ID": "Look at a request again. Its state is pending, approved or refused.",
    "space-ask": "This command does both, and can wait for the decision.",
}


class Asking:
    def __init__(self, session: str, portal: PortalLink, approved: Callable[[], Awaitable[None]]) -> None:
        self._session = session
        self._portal = portal
        self._approved = approved
        self._turn = asyncio.Lock()
        self._next_at = 0.0

    async def answer(self, method: str, target: str, body: bytes) -> tuple[int, Message]:
        path = target.partition("?")[0].rstrip("/")
        try:
            if (method, path) == ("GET", ""):
                return 200, _USAGE
            if (method, path) == ("POST", "/ask"):
                return 200, await self._ask(_question(body))
            if method == "GET" and (look := _LOOK.fullmatch(path)):
                return 200, await self._ask({"id": look[1]})
            raise WireError("not_found", "Here are POST /ask and GET /ask/ID. GET / says more.")
        except WireError as error:
            status = 503 if error.code in _PASSING_FAILURES else _STATUSES.get(error.code, 409)
            return status, {"error": {"code": error.code, "message": error.message}}

    async def _ask(self, question: Message) -> Message:
        loop = asyncio.get_running_loop()
        async with self._turn:
            await asyncio.sleep(self._next_at - loop.time())
            self._next_at = loop.time() + _SPACING_SECONDS
            answer = await self._portal.call("gateway.ask", session=self._session, **question)
            if answer["state"] == "approved":
                # The portal's own news of it may still be on its way.
                await self._approved()
        return answer


def _question(body: bytes) -> Message:
    if len(body) > MAX_BODY_BYTES:
        raise WireError("too_large", f"A request has at most {MAX_BODY_BYTES:,} bytes.")
    try:
        sent = json.loads(body)
    except (ValueError, RecursionError):
        sent = None
    given = (
        {name: sent[name] for name in _MOST_CHARACTERS if sent.get(name)} if isinstance(sent, dict) else {}
    )
    if ("host" in given) == ("credential" in given):
        raise WireError("invalid", 'Send a JSON object with either "host" or "credential", and a "reason".')
    for name, text in given.items():
        if not isinstance(text, str) or len(text) > _MOST_CHARACTERS[name]:
            raise WireError("invalid", f"{name}: Give text of at most {_MOST_CHARACTERS[name]:,} characters.")
    return {"reason": ""} | {name: text.encode(errors="replace").decode() for name, text in given.items()}
