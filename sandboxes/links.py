"""The way to a node: its own websocket, or a relay through the portal that has that."""

import asyncio
import threading
from collections.abc import Awaitable, Callable, Coroutine
from concurrent.futures import CancelledError
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, TypeVar
from uuid import UUID

from sandboxes import pace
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
    """Its channel may be touched only on its loop."""

    node_id: UUID
    channel: Channel
    loop: asyncio.AbstractEventLoop
    number: int = 0
    relayed: bool = False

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
    """On its loop. Of two links to a node, the older is closed."""
    with _links_changed:
        loser = _links.get(link.node_id)
        if loser and loser.number > link.number:
            loser = link
        else:
            _links[link.node_id] = link
            _links_changed.notify_all()
    if loser and loser is not _links.get(link.node_id):
        loser.channel.close(node_away())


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


def all_links() -> list[Link]:
    with _links_changed:
        return list(_links.values())


def own_nodes() -> list[UUID]:
    """Those that are linked to this process, which therefore looks after their sessions."""
    return [link.node_id for link in all_links() if not link.relayed]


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

    with pace.waiting():
        link = wait_for(node_id)
        return link.run(bounded(link.channel))


def order(node_id: UUID, op: str, /, *, seconds: float = ORDER_SECONDS, **args: Any) -> Message:
    """After `node_away` the outcome is unknown: the node finishes an order that it has heard."""
    return ask(node_id, lambda channel: channel.call(op, **args), seconds)
