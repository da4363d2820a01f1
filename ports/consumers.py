"""Raw TCP and SSH over a websocket: bytes in binary frames, and JSON in text frames (docs/ports.md)."""

import asyncio
import json
from functools import partial

from ports import visits
from ports.access import check_port
from ports.actions.ssh import ssh_arguments
from ports.connections import Connection, Waking, connect
from sandboxes.access import access_session
from sandboxes.consumers.asgi import Receive, Scope, Send, header, until_first_ends
from sandboxes.models import Session
from sandboxes.threads import in_thread
from space_runtime.wire import Message
from tenants import audit
from tenants.access import member_for_websocket
from tenants.client_address import client_address
from tenants.errors import Invalid, SpaceError, Unauthenticated
from tenants.rights import Right
from tenants.standing import RECHECK_SECONDS

_MAX_TEXT_FRAME = 256


async def serve_tunnel(scope: Scope, receive: Receive, send: Send) -> None:
    await receive()
    tunnel = _Tunnel(scope, receive, send)
    try:
        actor, session = await tunnel.check_rights()
    except SpaceError:
        return await send({"type": "websocket.close"})
    await send({"type": "websocket.accept"})
    try:
        await until_first_ends(tunnel.serve(actor, session), tunnel.keep_checking())
    except SpaceError as error:
        await tunnel.tell({"type": "error", "code": error.code, "message": error.message})
        await send({"type": "websocket.close", "code": 4000 + error.status})


class _Tunnel:
    def __init__(self, scope: Scope, receive: Receive, send: Send) -> None:
        self._scope = scope
        self._route = scope["url_route"]["kwargs"]
        self._receive = receive
        self._send = send

    async def check_rights(self) -> tuple[audit.Actor, Session]:
        member = await member_for_websocket(self._scope)
        if member is None:
            raise Unauthenticated("The API key or sign-in has ended.")
        address = client_address(self._scope["client"][0], header(self._scope, b"x-forwarded-for"))
        session = await in_thread(partial(access_session, member, self._route["id"], need=Right.WORK))
        return audit.Actor.of(member, address), session

    async def keep_checking(self) -> None:
        while True:
            await asyncio.sleep(RECHECK_SECONDS)
            await self.check_rights()

    async def tell(self, message: Message) -> None:
        await self._send({"type": "websocket.send", "text": json.dumps(message)})

    async def serve(self, actor: audit.Actor, session: Session) -> None:
        with audit.acting_as(actor):
            op, args = await in_thread(partial(self._prepare, actor, session))
            async with connect(session, op, args, Waking.ALWAYS) as connection:
                await self.tell({"type": "connected"})
                await until_first_ends(self._inwards(connection), self._outwards(connection))

    def _prepare(self, actor: audit.Actor, session: Session) -> tuple[str, Message]:
        if "port" in self._route:
            port = check_port(self._route["port"])
            visits.record_once(visits.FORWARD_SECONDS, actor, session, "port.forwarded", port=port)
            return "port.connect", {"port": port}
        args = ssh_arguments(session, header(self._scope, b"space-ssh-key"))
        audit.record(session.tenant_id, "ssh.connected", session)
        return "ssh.connect", args

    async def _inwards(self, connection: Connection) -> None:
        ended = False
        while (event := await self._receive())["type"] == "websocket.receive":
            if event.get("text") is None and not ended:
                await connection.write(event["bytes"])
            elif _is_eof(event.get("text") or ""):
                ended = True
                connection.write_eof()
            else:
                raise Invalid('Send bytes in binary frames, and after the last of them {"type": "eof"}.')

    async def _outwards(self, connection: Connection) -> None:
        while data := await connection.read():
            await self._send({"type": "websocket.send", "bytes": data})
        await self.tell({"type": "eof"})
        await connection.finished()


def _is_eof(text: str) -> bool:
    try:
        return len(text) <= _MAX_TEXT_FRAME and json.loads(text) == {"type": "eof"}
    except ValueError:
        return False
