"""The way to a node. Only this module knows that links and turns live in this process."""

import asyncio
import threading
from collections.abc import Awaitable, Callable, Coroutine, Iterator
from concurrent.futures import CancelledError
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from typing import Any, TypeVar
from uuid import UUID
from weakref import WeakValueDictionary

from space_runtime.wire import Channel, Message, WireError

T = TypeVar("T")

# Long enough for a node that is restarting to dial again.
AWAY_SECONDS = 10
# Saving or loading a very large session takes minutes. A dead node is found sooner, by pings.
ORDER_SECONDS = 1800
NODE_AWAY = "node_away"


def node_away() -> WireError:
    return WireError(NODE_AWAY, "The node that runs sandboxes is not connected. Try again in a moment.")


@dataclass(frozen=True)
class Link:
    """A node's open websocket. Its channel may be touched only on its loop."""

    node_id: UUID
    channel: Channel
    loop: asyncio.AbstractEventLoop

    def run(self, work: Coroutine[Any, Any, T]) -> T:
        """Do `work` on the link's loop and wait for it. Never call this from that loop."""
        if self.loop.is_closed():
            work.close()
            raise node_away()
        future = asyncio.run_coroutine_threadsafe(work, self.loop)
        # A loop that is stopped under a waiting thread would hold up the server's exit for good.
        while self.loop.is_running():
            with suppress(TimeoutError, CancelledError):
                future.exception(timeout=1)
            if future.cancelled():
                break
            if future.done():
                return future.result()
        raise node_away()

    def soon(self, callback: Callable[[], object]) -> None:
        """Call this on the link's loop, from any thread, without waiting."""
        with suppress(RuntimeError):
            self.loop.call_soon_threadsafe(callback)


_links: dict[UUID, Link] = {}
_links_changed = threading.Condition()


def attach(link: Link) -> None:
    with _links_changed:
        earlier = _links.get(link.node_id)
        _links[link.node_id] = link
        _links_changed.notify_all()
    if earlier is not None and earlier is not link:
        earlier.channel.close(node_away())


def detach(link: Link) -> None:
    with _links_changed:
        if _links.get(link.node_id) is link:
            del _links[link.node_id]
    link.channel.close(node_away())


def find(node_id: UUID) -> Link | None:
    return _links.get(node_id)


def linked_nodes(*, wait: bool = False) -> list[UUID]:
    with _links_changed:
        _links_changed.wait_for(lambda: _links, AWAY_SECONDS if wait else 0)
        return list(_links)


def wait_for(node_id: UUID) -> Link:
    with _links_changed:
        link = _links_changed.wait_for(lambda: _links.get(node_id), AWAY_SECONDS)
    if link is None:
        raise node_away()
    return link


def ask(node_id: UUID, work: Callable[[Channel], Awaitable[T]], seconds: float) -> T:
    """Do `work` with a node. One that takes longer than `seconds` counts as away."""

    async def bounded(channel: Channel) -> T:
        try:
            async with asyncio.timeout(seconds):
                return await work(channel)
        except TimeoutError:
            raise node_away() from None

    link = wait_for(node_id)
    return link.run(bounded(link.channel))


def order(node_id: UUID, op: str, /, *, seconds: float = ORDER_SECONDS, **args: Any) -> Message:
    """After `node_away` the outcome is unknown: the node finishes an order that it has heard."""
    return ask(node_id, lambda channel: channel.call(op, **args), seconds)


_turns: WeakValueDictionary[UUID, threading.RLock] = WeakValueDictionary()
_turns_lock = threading.Lock()


@contextmanager
def turn(session_id: UUID, seconds: float) -> Iterator[bool]:
    """Wait to be the only one changing this session; yields whether that came about in time.

    A turn dies with its process, so a session found between two states by whoever has the turn
    was left there by work that was cut short.
    """
    with _turns_lock:
        lock = _turns.setdefault(session_id, threading.RLock())
    taken = lock.acquire(timeout=seconds)
    try:
        yield taken
    finally:
        if taken:
            lock.release()


class Attendance:
    """While anyone holds one, a client is reading a command's output, which must not be cut off."""


_attendances: WeakValueDictionary[UUID, Attendance] = WeakValueDictionary()


def attend(session_id: UUID) -> Attendance:
    with _turns_lock:
        return _attendances.setdefault(session_id, Attendance())


def is_attended(session_id: UUID) -> bool:
    return session_id in _attendances
