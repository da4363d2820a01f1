"""A viewer's websocket to a terminal. It outlasts pauses, rewinds and restarts of the node."""

import asyncio
import json
from contextlib import suppress
from functools import partial
from typing import Any
from urllib.parse import parse_qsl

from channels.db import database_sync_to_async
from django.conf import settings

from sandboxes import guests, links, replies
from sandboxes.access import access_session
from sandboxes.actions.sessions import resume_session
from sandboxes.actions.terminals import DEFAULT_TERMINAL, check_name
from sandboxes.consumers.asgi import Receive, Scope, Send, address_of, header, until_first_ends
from sandboxes.failures import explain
from sandboxes.models import PauseReason, Session, State
from sandboxes.replies import MAX_TERMINAL_SIDE, GuestStream
from sandboxes.threads import in_thread
from space_runtime.wire import Message, WireError
from tenants import audit
from tenants.access import bearer_token, member_for_websocket
from tenants.coordination.scope import within
from tenants.errors import Forbidden, Invalid, NotFound, SpaceError, TooLarge, Unauthenticated
from tenants.models import Member
from tenants.rights import Right

RECHECK_SECONDS = 3
MAX_WAITING_KEYS = 4 * 1024 * 1024
MAX_UNACKNOWLEDGED = 128 * 1024
_PACE_BYTES = 64 * 1024
_MAX_TEXT_FRAME = 4096
_KEY_PIECE = 16 * 1024

_BRIEFLY_SECONDS = 0.1
_WHILE_PAUSED_SECONDS = 1
_PASSING = (*guests.NOT_REACHED, "interrupted", "cancelled", "closed", "sandbox_died", links.NODE_AWAY)


async def serve_terminal(scope: Scope, receive: Receive, send: Send) -> None:
    await receive()
    accepted = False
    try:
        viewer = _Viewer(scope, receive, send)
        await viewer.check_rights()
        with (
            audit.acting_as(audit.Actor.of(viewer.member, address_of(scope))),
            within(viewer.member.tenant_id),
        ):
            await viewer.record_attach()
            await send({"type": "websocket.accept"})
            accepted = True
            await viewer.serve()
    except SpaceError as error:
        if not accepted:
            # A program sees a refused handshake for what it is. A browser can't tell one from a
            # server that is down, so a page of this site gets the reason and a close code.
            if not _is_own_page(scope):
                return await send({"type": "websocket.close"})
            await send({"type": "websocket.accept"})
        refusal = {"type": "error", "code": error.code, "message": error.message}
        await send({"type": "websocket.send", "text": json.dumps(refusal)})
        await send({"type": "websocket.close", "code": 4000 + error.status})


def _is_own_page(scope: Scope) -> bool:
    origin, host = header(scope, b"origin"), header(scope, b"host")
    own = origin in (settings.SPACE_PUBLIC_URL, f"http://{host}", f"https://{host}")
    return own and not bearer_token(header(scope, b"authorization"))


def _size(fields: dict[str, Any]) -> dict[str, int]:
    size = {}
    for side in ("cols", "rows"):
        text = str(fields.get(side))
        if not (text.isdecimal() and len(text) < 10 and 1 <= int(text) <= MAX_TERMINAL_SIDE):
            raise Invalid(f"{side}: Give a whole number from 1 to {MAX_TERMINAL_SIDE}.", field=side)
        size[side] = int(text)
    return size


def _flag(query: dict[str, str], name: str, default: bool) -> bool:
    text = query.get(name, str(default)).lower()
    if text not in ("true", "false", "1", "0"):
        raise Invalid(f"{name}: Give true or false.", field=name)
    return text in ("true", "1")


class _Viewer:
    member: Member
    _session: Session
    _may_type: bool

    def __init__(self, scope: Scope, receive: Receive, send: Send) -> None:
        self._scope = scope
        self._receive = receive
        self._send = send
        query = dict(parse_qsl(scope["query_string"].decode("latin-1")))
        self._name = check_name(query.get("name", DEFAULT_TERMINAL))
        self._size = _size(query) if "cols" in query or "rows" in query else {}
        self._wants_waking = _flag(query, "wake", True)
        self._acknowledges = _flag(query, "ack", False)
        self._unacknowledged = 0
        self._acknowledged = asyncio.Event()
        # Keys stay here until a guest has taken them, so they survive a pause.
        self._keys = bytearray()
        self._resized = False
        self._input = asyncio.Event()
        self._status = ""

    async def check_rights(self) -> None:
        member = await member_for_websocket(self._scope)
        if member is None:
            raise Unauthenticated("Sign in, or send an API key in the Authorization header.")
        session_id = self._scope["url_route"]["kwargs"]["id"]
        self._session = await database_sync_to_async(access_session)(member, session_id, need=Right.READ)
        self.member, self._may_type = member, member.may(Right.WORK)
        if not self._may_type:
            self._keys.clear()

    async def record_attach(self) -> None:
        session, details = self._session, {"terminal": self._name, "may_type": self._may_type}
        await in_thread(lambda: audit.record(session.tenant, "terminal.attached", session, **details))

    async def serve(self) -> None:
        await until_first_ends(self._listen(), self._keep_attached(), self._keep_checking())

    async def _keep_checking(self) -> None:
        while True:
            could_type = self._may_type
            await asyncio.sleep(RECHECK_SECONDS)
            await self.check_rights()
            if self._may_type != could_type:
                await self._tell({"type": "rights", "may_type": self._may_type})

    async def _tell(self, message: Message) -> None:
        await self._send({"type": "websocket.send", "text": json.dumps(message)})

    async def _announce(self, status: str, **details: Any) -> None:
        if status != self._status:
            self._status = status
            await self._tell({"type": status, **details})

    async def _listen(self) -> None:
        """Never waits for the guest, or an acknowledgement would be stuck behind keys."""
        while (event := await self._receive())["type"] == "websocket.receive":
            try:
                if event.get("text") is not None:
                    self._obey(event["text"])
                elif not self._may_type:
                    raise Forbidden("Your role may watch a terminal, but not type.")
                else:
                    self._keys += event["bytes"]
                    self._input.set()
            except SpaceError as error:
                await self._tell({"type": "error", "code": error.code, "message": error.message})
            if len(self._keys) > MAX_WAITING_KEYS:
                raise TooLarge(f"Over {MAX_WAITING_KEYS:,} bytes of input are waiting for the terminal.")

    def _obey(self, text: str) -> None:
        message: Any = None
        if len(text) <= _MAX_TEXT_FRAME:
            with suppress(ValueError, RecursionError):
                message = json.loads(text)
        match message:
            case {"type": "resize"}:
                self._size, self._resized = _size(message), True
                self._input.set()
            case {"type": "ack", "bytes": int(count)} if count >= 0:
                self._unacknowledged = max(0, self._unacknowledged - count)
                self._acknowledged.set()
            case _:
                raise Invalid("A text frame is a `resize` or `ack` message. Send keys in binary frames.")

    async def _keep_attached(self) -> None:
        while True:
            session = self._session
            if session.state == State.PAUSED:
                await self._wait_while_paused()
            elif session.state == State.RUNNING and (link := links.find(session.node_id)):
                try:
                    return await self._attach(link)
                except WireError as error:
                    if error.code not in _PASSING:
                        raise await in_thread(partial(explain, error, session)) from None
                await asyncio.sleep(_BRIEFLY_SECONDS)
            else:
                await self._announce("waiting")
                await asyncio.sleep(
                    _BRIEFLY_SECONDS if links.find(session.node_id) else _WHILE_PAUSED_SECONDS
                )
            await self.check_rights()

    async def _wait_while_paused(self) -> None:
        if self._may_type and (self._wants_waking or self._keys):
            await self._announce("waiting")
            try:
                await in_thread(partial(resume_session, self._session))
            except SpaceError as error:
                if error.code not in (links.NODE_AWAY, "interrupted"):
                    raise
            return
        reason = PauseReason.ISOLATION if self._session.must_move else self._session.pause_reason
        await self._announce("paused", reason=reason, snapshot=self._session.head and str(self._session.head))
        self._input.clear()
        if not self._keys:
            with suppress(TimeoutError):
                async with asyncio.timeout(_WHILE_PAUSED_SECONDS):
                    await self._input.wait()

    async def _attach(self, link: links.Link) -> None:
        """Returns when the terminal's shell has ended."""
        if not self._may_type:
            await self._require_terminal(link)
        self._resized = False
        args = {"name": self._name, **(self._size if self._may_type else {})}
        stream = guests.open_stream(link, self._session, "terminal.attach", args)
        typing = None
        try:
            first = await stream.reply(replies.terminal_message)
            if first is None or first["type"] != "reset":
                raise replies.malformed("a terminal's first message")
            self._wants_waking, self._status = False, ""
            await self._announce("attached", may_type=self._may_type)
            await self._tell(first)
            typing = asyncio.create_task(self._type(stream))
            await self._show(stream)
        finally:
            if typing:
                typing.cancel()
            stream.close()
        await self._send({"type": "websocket.close", "code": 1000})

    async def _require_terminal(self, link: links.Link) -> None:
        """Attaching starts a shell if there is none, which someone who may only watch must not cause."""
        stream = guests.open_stream(link, self._session, "terminal.list", {})
        try:
            terminals = await stream.reply(replies.terminals)
        finally:
            stream.close()
        if self._name not in [terminal.name for terminal in terminals]:
            raise NotFound("Nobody has opened this terminal.", code="no_terminal")

    async def _show(self, stream: GuestStream) -> None:
        while (item := await stream.receive(None)) is not None:
            if isinstance(item, bytes):
                self._unacknowledged += len(item)
                await self._send({"type": "websocket.send", "bytes": item})
            elif message := replies.terminal_message(item):
                await self._tell(message)
                if message["type"] == "exit":
                    return
            await self._keep_pace()
        raise replies.malformed("a terminal's last message")

    async def _keep_pace(self) -> None:
        """Whatever is queued for a slow viewer stands between its Ctrl-C and the prompt."""
        if self._acknowledges:
            while self._unacknowledged > MAX_UNACKNOWLEDGED:
                self._acknowledged.clear()
                await self._acknowledged.wait()
        elif self._unacknowledged > _PACE_BYTES and (
            pacing := self._scope.get("extensions", {}).get("space.pacing")
        ):
            self._unacknowledged = 0
            await pacing["caught_up"]()

    async def _type(self, stream: GuestStream) -> None:
        # `_show` meets the same failure, and the keys wait for the next stream.
        with suppress(WireError):
            while True:
                self._input.clear()
                if self._resized and self._may_type:
                    self._resized = False
                    await stream.send({"type": "resize", **self._size}, None)
                elif piece := bytes(self._keys[:_KEY_PIECE]):
                    await stream.send(piece, None)
                    del self._keys[: len(piece)]
                else:
                    await self._input.wait()
