"""Choosing the node that a session starts or wakes on."""

import random
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any
from uuid import UUID

from django.db.models import QuerySet

from sandboxes import links
from sandboxes.failures import RETRY_SECONDS
from sandboxes.fleet import leases, offers
from sandboxes.models import AWAKE, Base, Node, PauseReason, Session, State, level_of
from space_runtime.wire import WireError
from tenants.errors import Unavailable
from tenants.isolation import Level, meets
from tenants.prepared import prepared

NO_ROOM = "no_room"
LEAST_FREE_MEMORY_MB = 512
LEAST_FREE_DISK_MB = 2048

_RETRY_SECONDS = 10
# Sessions are counted exactly for this many nodes at a time, the likeliest first.
_COUNTED_AT_ONCE = 4
# What a node's load may exceed another's by, as a share of its room, for what it has in its caches.
_RAN_THERE, _HAS_TEMPLATE, _HAS_TENANT = 0.2, 0.1, 0.05
# To compare nodes that have no limit on their sessions.
_USUAL_SESSION_MB = 256


@prepared
def _base() -> QuerySet[Base]:
    return Base.objects.order_by("pk")[:1]


def base_template() -> str:
    if base := _base.first():
        return base.template
    raise Unavailable("There is no base template yet. `space doctor` says why.", code="no_backend")


def wait_for_a_node(session: Session) -> None:
    """Before a transaction in which it, or a fork of it, is started."""
    if session.state == State.PAUSED and not session.held:
        require_a_node()
    else:
        links.wait_for(session.node_id)


def require_a_node() -> None:
    if not links.linked_nodes(wait=True):
        raise _no_node()


def _no_node() -> Unavailable:
    return Unavailable(links.node_away().message, code=links.NODE_AWAY, retry_after=RETRY_SECONDS)


@dataclass
class _Load:
    sessions: int = 0
    memory_mb: float = 0
    has_tenant: bool = False


def choose(session: Session, *, steady_only: bool = False) -> Node:
    """A node's limits are exact for one tenant. Starts of several tenants in one instant may exceed them."""
    offers.require_allowed(session)
    try:
        return _best(session, steady_only)
    except Unavailable:
        # The room that it was paused for has been taken, so it goes on where it was.
        returning = session.state == State.PAUSED and session.pause_reason == PauseReason.MOVING
        if returning and links.find(session.node_id) and _has_backend(session.node, session):
            return session.node
        raise


def _best(session: Session, steady_only: bool) -> Node:
    if not (linked := links.linked_nodes()):
        raise _no_node()
    nodes = offers.usable_by(session.tenant_id).filter(pk__in=linked, draining_since=None)
    nodes = nodes.exclude(template_address=None)
    if steady_only:
        nodes = nodes.filter(leases.steady())
    if not session._state.adding:
        # Starting there would replace the files that are still to be rescued.
        nodes = nodes.exclude(strays__session=session)
    fitting = [node for node in nodes if _fits(node, session)]
    if not fitting:
        labelled = " and has its node_labels" if session.node_labels else ""
        level = "" if session.level == Level.CONTAINER else f" at the level {session.level}"
        raise _no_room(
            f"No node that offers the {session.backend} backend{level}{labelled} takes sessions just now."
        )
    only = fitting[0]
    if len(fitting) == 1 and only.local and only.max_sessions is None and only.max_memory_mb is None:
        return only  # Counting its sessions would decide nothing.
    random.shuffle(fitting)
    fitting.sort(key=lambda node: _cost(node, session, _Load(int(node.health.get("sandboxes", 0)))))
    for group in _groups(fitting):
        loads = _loads(group, session)
        if roomy := [node for node in group if _has_room(node, session, loads[node.pk])]:
            return min(roomy, key=lambda node: _cost(node, session, loads[node.pk]))
    raise _no_room("Every node that could run this session is full.")


def _no_room(why: str) -> Unavailable:
    return Unavailable(f"{why} Try again shortly.", code=NO_ROOM, retry_after=_RETRY_SECONDS)


def _fits(node: Node, session: Session) -> bool:
    return _has_backend(node, session) and session.node_labels.items() <= node.labels.items()


def _has_backend(node: Node, session: Session) -> bool:
    offer = node.backend(session.backend)
    return offer is not None and meets(level_of(offer), session.level)


def require_level(session: Session) -> None:
    """A rewind stays on its node, whose operator may have changed the backend since."""
    offer = session.node.backend(session.backend)
    if offer and not session.held and not meets(level_of(offer), session.level):
        said = f"Node “{session.node}” no longer offers {session.backend} at the level {session.level}."
        raise WireError("start_failed", said)


def place(session: Session) -> dict[str, Any]:
    """The fields of a session that is about to get a new sandbox."""
    node = choose(session)
    return {"node": node, "level": level_of(node.backend(session.backend) or {})}


def _groups(nodes: list[Node]) -> Iterator[list[Node]]:
    return (nodes[start : start + _COUNTED_AT_ONCE] for start in range(0, len(nodes), _COUNTED_AT_ONCE))


def _loads(nodes: list[Node], session: Session) -> dict[UUID, _Load]:
    loads = {node.pk: _Load() for node in nodes}
    others = Session.objects.filter(AWAKE, node__in=nodes).exclude(pk=session.pk)
    for node_id, tenant_id, memory_mb in others.values_list("node", "tenant", "limits__memory_mb"):
        load = loads[node_id]
        load.sessions += 1
        load.memory_mb += memory_mb
        load.has_tenant |= tenant_id == session.tenant_id
    return loads


def _has_room(node: Node, session: Session, load: _Load) -> bool:
    if node.max_sessions is not None and load.sessions >= node.max_sessions:
        return False
    if node.max_memory_mb is not None and load.memory_mb + session.limits["memory_mb"] > node.max_memory_mb:
        return False
    # The local node's figures are those of its start.
    return node.local or (
        node.health.get("memory_available_mb", 0) >= LEAST_FREE_MEMORY_MB
        and node.health.get("disk_free_mb", 0) >= LEAST_FREE_DISK_MB
    )


def _cost(node: Node, session: Session, load: _Load) -> float:
    memory_mb = node.health.get("memory_total_mb") or 1
    shares = [
        load.sessions / (node.max_sessions or max(memory_mb / _USUAL_SESSION_MB, 1)),
        load.memory_mb / node.max_memory_mb if node.max_memory_mb else 0,
    ]
    used = 1 - node.health.get("memory_available_mb", 0) / memory_mb
    cached = (
        _RAN_THERE * (node.pk == session.node_id)
        + _HAS_TEMPLATE * (node.template_address == session.template_address)
        + _HAS_TENANT * load.has_tenant
    )
    return float(max(shares) + used / 2 - cached)
