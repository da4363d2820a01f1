"""The node that `space up` runs beside the portal. Call these from any thread but the server's loop."""

import logging
import secrets
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from uuid import UUID

from django.db.models import QuerySet
from django.db.models.functions import Now

from sandboxes import lifecycle, links, orders, reconciler, settling
from sandboxes.models import AWAKE, LOCAL_NODE, Node, PauseReason, State
from sandboxes.threads import tidily
from space_runtime.wire import WireError
from tenants import keys
from tenants.coordination import turns
from tenants.errors import SpaceError
from tenants.tokens import digest

log = logging.getLogger(__name__)

_PAUSES_AT_ONCE = 4


def _local() -> QuerySet[Node]:
    return Node.objects.filter(local=True, revoked_at=None)


def retire_node() -> None:
    """For a database that has moved to a fleet. The sessions that it had go on elsewhere."""
    _local().update(revoked_at=Now(), leased_until=Now(), token_digest=None, relay_address=None)


def enrol_node() -> str:
    """A new token for the local node. Any earlier one stops working."""
    token = secrets.token_hex(32)
    columns = {"token_digest": digest(token), "local": True}
    Node.objects.update_or_create(name=LOCAL_NODE, revoked_at=None, defaults=columns)
    return token


def node_is_linked() -> bool:
    return _local().filter(pk__in=links.linked_nodes()).exists()


def problems() -> list[str]:
    """What the local node said, in its last hello, that this machine lacks."""
    said = _local().values_list("problems", flat=True).first() or []
    return [f"{problem['what']} {problem['fix']}" for problem in said]


def pause_all() -> None:
    """Save every session and leave the node holding nothing. From now on none starts or wakes."""
    lifecycle.shutting_down.set()
    node = _local().first()
    if node is None:
        return
    awake = set(node.sessions.filter(AWAKE).values_list("pk", flat=True))
    if not awake and not links.find(node.pk):
        return
    try:
        awake.update(orders.statuses(node.pk))
    except WireError:
        log.warning(
            "The node is away, so %d sessions were not paused. The next start finds them.", len(awake)
        )
        return
    with ThreadPoolExecutor(_PAUSES_AT_ONCE) as pool:
        list(pool.map(tidily, [partial(_put_away, node, session_id) for session_id in awake]))


def _put_away(node: Node, session_id: UUID) -> None:
    try:
        with turns.turn(session_id, lifecycle.TURN_SECONDS) as taken:
            if not taken:
                raise SpaceError("It is still busy with another change.")
            session = node.sessions.filter(pk=session_id).first()
            if session is None or not keys.usable(session.tenant):
                return reconciler.repair(node.pk, session_id)
            settling.settle(session)
            if session.state == State.RUNNING:
                lifecycle.pause(session, PauseReason.SHUTDOWN)
            if session.held:
                why = "The server stopped, and its processes could not be saved. Its files are saved."
                lifecycle.let_go(session, why)
                log.warning("Session %s: %s", session_id, why)
    except (WireError, SpaceError) as error:
        log.warning("Session %s was not paused, and stays on the node: %r", session_id, error.message)
