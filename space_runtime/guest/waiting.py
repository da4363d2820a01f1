"""Small ways to wait on the event loop."""

import asyncio
import os
from collections.abc import Callable, Coroutine
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar

T = TypeVar("T")

_background: set[asyncio.Task[None]] = set()


def detach(work: Coroutine[Any, Any, None]) -> asyncio.Task[None]:
    """Run work that must outlive the stream that asked for it."""
    task = asyncio.create_task(work)
    _background.add(task)
    task.add_done_callback(_background.discard)
    return task


async def in_own_thread(work: Callable[[], T]) -> T:
    """For work that waits on a client, and so must not occupy the shared pool."""
    pool = ThreadPoolExecutor(1)
    try:
        return await asyncio.wrap_future(pool.submit(work))
    finally:
        pool.shutdown(wait=False)


class Changes:
    """Lets any number of tasks wait for a condition on shared state."""

    def __init__(self) -> None:
        self._event = asyncio.Event()

    def announce(self) -> None:
        self._event.set()
        self._event = asyncio.Event()

    async def until(self, condition: Callable[[], object]) -> None:
        while not condition():
            await self._event.wait()


async def readable(fd: int) -> None:
    loop = asyncio.get_running_loop()
    await _ready(fd, loop.add_reader, loop.remove_reader)


async def write_all(fd: int, data: bytes) -> None:
    """For a non-blocking descriptor with one writer at a time."""
    loop = asyncio.get_running_loop()
    rest = memoryview(data)
    while rest:
        try:
            rest = rest[os.write(fd, rest) :]
        except BlockingIOError:
            await _ready(fd, loop.add_writer, loop.remove_writer)


async def sleep_while_running(seconds: float) -> None:
    """Time that passes while the sandbox is paused, or lies in a snapshot, doesn't count."""
    loop = asyncio.get_running_loop()
    while seconds > 0:
        step, began = min(seconds, 1.0), loop.time()
        await asyncio.sleep(step)
        seconds -= min(max(loop.time() - began, step), 2 * step)


async def _ready(fd: int, watch: Callable[..., None], unwatch: Callable[[int], object]) -> None:
    event = asyncio.Event()
    watch(fd, event.set)
    try:
        await event.wait()
    finally:
        unwatch(fd)
