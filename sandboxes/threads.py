"""Work that may wait long for a node, kept off the event loop and off the threads that others share."""

import asyncio
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from contextvars import copy_context
from typing import TypeVar

from django.db import connections

T = TypeVar("T")

_waiters = ThreadPoolExecutor(64, thread_name_prefix="session")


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
