"""The websocket that a node dials."""

import asyncio
import logging
from functools import partial
from uuid import UUID

from django.utils import timezone

from sandboxes import lifecycle, links, node_calls, reconciler
from sandboxes.consumers.asgi import Receive, Scope, Send, header, until_first_ends
from sandboxes.models import Node
from sandboxes.threads import in_thread
from space_runtime.wire import NODE_PROTOCOL, Channel, Message, ProtocolError, Stream
from tenants.access import bearer_token
from tenants.tokens import digest

log = logging.getLogger(__name__)


async def serve_node(scope: Scope, receive: Receive, send: Send) -> None:
    await receive()
    token = bearer_token(header(scope, b"authorization"))
    node = await in_thread(Node.objects.filter(token_digest=digest(token)).first)
    if node is None or NODE_PROTOCOL not in scope.get("subprotocols", ()):
        await send({"type": "websocket.close"})
        return
    await send({"type": "websocket.accept", "subprotocol": NODE_PROTOCOL})
    await _Connection(node.pk, receive, send).serve()


class _Connection:
    def __init__(self, node_id: UUID, receive: Receive, send: Send) -> None:
        self._receive = receive
        self._send = send
        # The streams' windows bound what can wait here.
        self._outbox: asyncio.Queue[bytes] = asyncio.Queue()
        channel = Channel(self._outbox.put_nowait, dialer=False, handler=self._answer)
        self._link = links.Link(node_id, channel, asyncio.get_running_loop())

    async def serve(self) -> None:
        try:
            await until_first_ends(self._read(), self._write())
        except ProtocolError as error:
            log.error("Node %s broke the protocol: %s", self._link.node_id, error)
            await self._send({"type": "websocket.close", "code": 4400})
        finally:
            links.detach(self._link)
            if not lifecycle.shutting_down.is_set():
                log.warning("The link to node %s has dropped.", self._link.node_id)

    async def _read(self) -> None:
        while (event := await self._receive())["type"] == "websocket.receive":
            if self._link.channel.error:
                # The same node has dialled again, and this socket has been replaced.
                return await self._send({"type": "websocket.close", "code": 4409})
            self._link.channel.feed(event.get("bytes") or b"")

    async def _write(self) -> None:
        while True:
            await self._send({"type": "websocket.send", "bytes": await self._outbox.get()})

    async def _answer(self, stream: Stream) -> Message | None:
        node_id = self._link.node_id
        if stream.op == "hello":
            await in_thread(partial(_record_hello, node_id, stream.args))
            links.attach(self._link)
            reconciler.sweep_soon(node_id)
        elif stream.op == "changed":
            reconciler.hear_hint(node_id, UUID(stream.args["session"]))
        else:
            return await node_calls.serve(node_id, stream)
        return {}


def _record_hello(node_id: UUID, hello: Message) -> None:
    Node.objects.filter(pk=node_id).update(
        version=hello["version"],
        template_address=hello["template"],
        backends=hello["backends"],
        problems=hello["problems"],
        registries=hello.get("registries", []),
        greeted_at=timezone.now(),
    )
