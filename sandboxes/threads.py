"""Work that may wait long for a node, kept off the event loop and off the threads that others share."""

import asyncio
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from contextvars import copy_context
from typing import TypeVar

from django.db import connections

T = TypeVar("T")

# One for each connection that the server takes, so that a node which never answers holds up only its own.
_waiters = ThreadPoolExecutor(4096, thread_name_prefix="session")


def tidily(work: Callable[[], T]) -> T:
    """Django closes a request's database connection, but not that of a thread of ours."""
    try:
        return work()
    finally:
        connections.close_all()


def several(jobs: Iterable[Callable[[], T]], at_once: int) -> list[T]:
    """Each acts for whoever the caller acts for."""
    with ThreadPoolExecutor(at_once) as pool:
        return [each.result() for each in [pool.submit(copy_context().run, tidily, job) for job in jobs]]


async def in_thread(work: Callable[[], T]) -> T:
    """The work runs to its end even if the caller is cancelled."""
    return await asyncio.wrap_future(_waiters.submit(copy_context().run, tidily, work))


class Share:
    """One caller's part of threads that all share."""

    def __init__(self, threads: ThreadPoolExecutor, at_once: int) -> None:
        self._threads = threads
        self._room = asyncio.Semaphore(at_once)

    async def run(self, work: Callable[[], T]) -> T:
        await self._room.acquire()
        running = asyncio.wrap_future(self._threads.submit(tidily, work))
        # The work goes on if the caller is cancelled, and must count for as long.
        running.add_done_callback(self._ended)
        return await asyncio.shield(running)

    def _ended(self, running: asyncio.Future[T]) -> None:
        self._room.release()
        if not running.cancelled():
            running.exception()
