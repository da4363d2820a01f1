"""The websocket that a node dials."""

import asyncio
import logging
from collections import defaultdict
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from typing import TypeVar
from uuid import UUID

from django.db import Error as DatabaseFailure

from sandboxes import lifecycle, links, node_calls, reconciler, storage
from sandboxes.consumers.asgi import Receive, Scope, Send, header, until_first_ends
from sandboxes.fleet import leases, switchboard
from sandboxes.fleet.store_access import StoreAccess
from sandboxes.models import Node
from sandboxes.threads import Share, in_thread
from space_runtime.wire import NODE_PROTOCOL, Channel, Message, ProtocolError, Stream, WireError
from space_runtime.wire.outbox import Outbox
from tenants.access import bearer_token
from tenants.coordination import hints
from tenants.tokens import digest

log = logging.getLogger(__name__)

T = TypeVar("T")

# Leases must be renewed however busy the other threads are.
_lease_threads = ThreadPoolExecutor(8, thread_name_prefix="lease")

# A node may be a tenant's own machine. Each of these is far above what one needs.
_MOST_SOCKETS = 3
_MOST_CALLS = 1000
_MOST_UNREAD_BYTES = 32 * 2**20
_MOST_UNSENT_BYTES = 512 * 2**20
_COUNTED_EVERY_BYTES = 8 * 2**20
_STANDING_SECONDS = 10

_sockets: defaultdict[UUID, list[Channel]] = defaultdict(list)


async def serve_node(scope: Scope, receive: Receive, send: Send) -> None:
    await receive()
    token = bearer_token(header(scope, b"authorization"))
    node = await in_thread(Node.objects.filter(token_digest=digest(token), revoked_at=None).first)
    if node is None or NODE_PROTOCOL not in scope.get("subprotocols", ()):
        await send({"type": "websocket.close"})
        return
    await send({"type": "websocket.accept", "subprotocol": NODE_PROTOCOL})
    await _Connection(node, receive, send).serve()


class _Connection:
    def __init__(self, node: Node, receive: Receive, send: Send) -> None:
        self._node = node
        self._receive = receive
        self._send = send
        self._outbox = Outbox()
        self._unsent = 0
        self._channel = Channel(self._post, dialer=False, handler=self._answer, max_incoming=_MOST_CALLS)
        self._store, self._calls, self._leases = (
            StoreAccess(node),
            node_calls.Calls(node),
            Share(_lease_threads, 1),
        )
        self._link: links.Link | None = None

    async def serve(self) -> None:
        (ours := _sockets[self._node.pk]).append(self._channel)
        for oldest in ours[:-_MOST_SOCKETS]:
            oldest.close(links.node_away())
        try:
            await until_first_ends(
                self._read(), self._write(), self._channel.closed(), self._watch_standing()
            )
            if self._channel.error:  # It has dialled again, been revoked, or let its lease lapse.
                await self._send({"type": "websocket.close", "code": 4409})
        except ProtocolError as error:
            log.error("Node %s broke the protocol: %s", self._node.pk, error)
            await self._send({"type": "websocket.close", "code": 4400})
        finally:
            ours.remove(self._channel)
            self._channel.close(links.node_away())
            if self._link:
                await self._end(self._link)

    async def _end(self, link: links.Link) -> None:
        links.detach(link)
        if not self._node.local:
            storage.forget_usage(link.node_id)
        if not lifecycle.shutting_down.is_set():
            log.warning("The link to node %s has dropped.", link.node_id)
        with suppress(WireError):
            await self._record(partial(leases.end_link, link.node_id, link.number))

    async def _watch_standing(self) -> None:
        """The switchboard knows only of sockets that have said hello."""
        while True:
            await asyncio.sleep(_STANDING_SECONDS)
            with suppress(WireError):
                if not self._node.local and await self._record(partial(leases.is_revoked, self._node.pk)):
                    self._channel.close(links.node_away())

    async def _read(self) -> None:
        uncounted = 0
        while (event := await self._receive())["type"] == "websocket.receive":
            self._channel.feed(data := event.get("bytes") or b"")
            if (uncounted := uncounted + len(data)) > _COUNTED_EVERY_BYTES:
                uncounted = 0
                if self._channel.unread_bytes > _MOST_UNREAD_BYTES:
                    raise ProtocolError("It sent more than its calls take.")

    def _post(self, frame: bytes) -> None:
        self._outbox.put(frame)
        self._unsent += len(frame)
        if self._unsent > _MOST_UNSENT_BYTES and not self._node.local:
            asyncio.get_running_loop().call_soon(self._channel.close, links.node_away())

    async def _write(self) -> None:
        while True:
            frames = await self._outbox.take()
            await self._send({"type": "websocket.send", "bytes": frames})
            self._unsent -= len(frames)

    async def _answer(self, stream: Stream) -> Message | None:
        node = self._node
        if stream.op.startswith("store."):
            return await self._store.serve(stream)
        if stream.op == "terms":
            return await self._record(leases.terms)
        if stream.op == "hello":
            return await self._greet(stream.args)
        if stream.op == "beat" and self._link:
            return await self._record(partial(leases.renew, node, self._link.number, stream.args))
        if stream.op == "changed":
            with suppress(ValueError):
                reconciler.hear_hint(node.pk, UUID(str(stream.args.get("session"))))
            return {}
        return await self._calls.serve(stream)

    async def _greet(self, hello: Message) -> Message:
        node = self._node
        if self._link is None:
            number = await self._record(partial(leases.number_link, node.pk))
            self._link = links.Link(node.pk, self._channel, asyncio.get_running_loop(), number)
        answer = await self._record(partial(leases.greet, node, self._link.number, hello))
        if links.find(node.pk) is not self._link and not self._channel.error:
            links.attach(self._link)
            hints.give(switchboard.HINT)
        reconciler.sweep_soon(node.pk)
        return answer

    async def _record(self, work: Callable[[], T]) -> T:
        try:
            return await self._leases.run(work)
        except DatabaseFailure as error:
            log.error("The link of node %s could not be recorded: %r", self._node.pk, error)
            raise WireError("unavailable", "The portal can't reach its database.") from None
