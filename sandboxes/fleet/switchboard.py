"""Keeps this process's links in step with the database, which says what portal has each node."""

import asyncio
import logging
from concurrent.futures import Future
from functools import partial
from uuid import UUID

from django.db.models import Q, QuerySet
from django.db.models.functions import Now

from sandboxes import links
from sandboxes.fleet import relay
from sandboxes.models import Node
from tenants.prepared import prepared

log = logging.getLogger(__name__)

HINT = "links"

_loop: asyncio.AbstractEventLoop | None = None
_borrowing: dict[tuple[UUID, int], Future[None]] = {}
_unreachable: set[str] = set()


def borrow_on(loop: asyncio.AbstractEventLoop) -> None:
    """From now on this process also reaches the nodes of other portals."""
    global _loop
    _loop = loop


@prepared
def _standing() -> QuerySet[Node, tuple[UUID, int, str | None]]:
    standing = Node.objects.filter(Q(local=True) | Q(leased_until__gt=Now()), revoked_at=None)
    return standing.values_list("pk", "link_number", "relay_address")


def refresh() -> None:
    # Before the rows, or a link made in between would look out of date.
    known = links.all_links()
    rows = {row[0]: (row[1], row[2]) for row in _standing()}
    for link in known:
        if link.node_id not in rows or rows[link.node_id][0] != link.number:
            link.soon(partial(links.detach, link))
    for key in [key for key, borrowing in _borrowing.items() if borrowing.done()]:
        del _borrowing[key]
    for pk, (number, address) in rows.items():
        if _loop and address and address != relay.own_address and (pk, number) not in _borrowing:
            _borrowing[pk, number] = asyncio.run_coroutine_threadsafe(_borrow(pk, number, address), _loop)


async def _borrow(node_id: UUID, number: int, address: str) -> None:
    try:
        await relay.borrow(node_id, number, address)
        _unreachable.discard(address)
    except OSError as error:
        if address not in _unreachable:
            log.warning("The portal at %s, which has a node's link, can't be reached: %r", address, error)
        _unreachable.add(address)
