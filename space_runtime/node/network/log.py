"""What passed a session's gateway, sent to the portal in batches. No request ever waits for it."""

import asyncio
import json
from contextlib import suppress

from space_runtime.node.link import PortalLink
from space_runtime.wire import Message, WireError

MAX_WAITING = 2000
MAX_BATCH = 200

_MAX_BATCH_BYTES = 200_000
_GATHER_SECONDS = 0.25
_RETRY_SECONDS = 2
_FLUSH_SECONDS = 3
_PASSING_FAILURES = ("interrupted", "unavailable", "too_many_streams")


class Log:
    def __init__(self, session: str, portal: PortalLink) -> None:
        self._session = session
        self._portal = portal
        self._waiting: dict[str, Message] = {}
        self._dropped = self._bytes = 0
        self._hurry = asyncio.Event()
        self._sender: asyncio.Task[None] | None = None

    def add(self, exchange: Message) -> None:
        if len(self._waiting) < MAX_WAITING or exchange["id"] in self._waiting:
            self._waiting[exchange["id"]] = dict(exchange)
        else:
            self._dropped += 1
        self._send_soon()

    def count(self, size: int) -> None:
        self._bytes += size
        self._send_soon()

    async def flush(self) -> None:
        """The portal listens only while the session is on this node."""
        if self._sender and not self._sender.done():
            self._hurry.set()
            await asyncio.wait([self._sender], timeout=_FLUSH_SECONDS)
            self._hurry.clear()

    def abandon(self) -> None:
        if self._sender:
            self._sender.cancel()

    def _send_soon(self) -> None:
        if not self._sender or self._sender.done():
            self._sender = asyncio.create_task(self._send_all())

    async def _send_all(self) -> None:
        while self._waiting or self._dropped or self._bytes:
            with suppress(TimeoutError):
                await asyncio.wait_for(self._hurry.wait(), _GATHER_SECONDS)
            entries, dropped, size = self._batch(), self._dropped, self._bytes
            try:
                await self._portal.call(
                    "gateway.log", session=self._session, entries=entries, dropped=dropped, bytes=size
                )
            except WireError as error:
                if error.code in _PASSING_FAILURES:
                    await asyncio.sleep(_RETRY_SECONDS)
                    continue
            self._dropped -= dropped
            self._bytes -= size
            for entry in entries:
                # One that has ended meanwhile is told again.
                if self._waiting[entry["id"]] is entry:
                    del self._waiting[entry["id"]]

    def _batch(self) -> list[Message]:
        entries: list[Message] = []
        room = _MAX_BATCH_BYTES
        for entry in self._waiting.values():
            room -= len(json.dumps(entry))
            if entries and (room < 0 or len(entries) == MAX_BATCH):
                break
            entries.append(entry)
        return entries
