"""Requests beyond a session's share of connections wait their turn, so a page of any size loads."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from uuid import UUID
from weakref import WeakValueDictionary

from ports.limits import MAX_PREVIEW_CONNECTIONS, MAX_QUEUED_REQUESTS, QUEUE_SECONDS
from tenants.errors import Unavailable


class _Queue:
    def __init__(self) -> None:
        self.places = asyncio.Semaphore(MAX_PREVIEW_CONNECTIONS)
        self.waiting = 0


_queues: WeakValueDictionary[UUID, _Queue] = WeakValueDictionary()


@asynccontextmanager
async def turn(session_id: UUID) -> AsyncIterator[None]:
    queue = _queues.setdefault(session_id, _Queue())
    queue.waiting += 1
    try:
        async with asyncio.timeout(QUEUE_SECONDS if queue.waiting <= MAX_QUEUED_REQUESTS else 0):
            await queue.places.acquire()
    except TimeoutError:
        message = f"This session's previews have {MAX_PREVIEW_CONNECTIONS} requests open, which is the limit."
        raise Unavailable(message, code="too_many_requests", retry_after=5) from None
    finally:
        queue.waiting -= 1
    try:
        yield
    finally:
        queue.places.release()
