"""Choosing the node that a session starts or wakes on."""

import random
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from uuid import UUID

from django.db.models import Q, QuerySet

from sandboxes import links
from sandboxes.failures import RETRY_SECONDS
from sandboxes.fleet import leases
from sandboxes.models import AWAKE, Base, Node, PauseReason, Session, State
from tenants.errors import Invalid, Unavailable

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


def usable_by(tenant_id: UUID) -> QuerySet[Node]:
    """Another tenant's private node doesn't exist for this one."""
    return Node.objects.filter(Q(tenant=None) | Q(tenant=tenant_id), revoked_at=None).exclude(greeted_at=None)


def backend_for(tenant_id: UUID, wanted: str | None, labels: Mapping[str, str]) -> str:
    """By default the best that any node has, so that a full or absent node never means weaker isolation."""
    _require_a_node()
    known = usable_by(tenant_id).values_list("labels", "backends")
    rows = [row for row in known if labels.items() <= row[0].items()]
    if labels and not rows:
        raise Invalid("node_labels: No node has all of these labels.", field="node_labels")
    offers = [offer for _, backends in rows for offer in backends]
    if not offers:
        problems = usable_by(tenant_id).values_list("problems", flat=True)[:3]
        reasons = dict.fromkeys(f"{each['what']} {each['fix']}" for said in problems for each in said)
        raise Unavailable(
            " ".join(["No sandbox can run here.", *reasons, "`space doctor` says more."]), code="no_backend"
        )
    names = list(
        dict.fromkeys(each["name"] for each in sorted(offers, key=lambda each: not each["memory_snapshots"]))
    )
    if wanted and wanted not in names:
        raise Invalid(
            f"backend: No node offers this backend. Choose from: {', '.join(names)}.", field="backend"
        )
    return str(wanted or names[0])


def base_template() -> str:
    if base := Base.objects.first():
        return base.template
    raise Unavailable("There is no base template yet. `space doctor` says why.", code="no_backend")


def wait_for_a_node(session: Session) -> None:
    """Before a transaction in which it, or a fork of it, is started."""
    if session.state == State.PAUSED and not session.held:
        _require_a_node()
    else:
        links.wait_for(session.node_id)


def _require_a_node() -> None:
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
    try:
        return _best(session, steady_only)
    except Unavailable:
        # The room that it was paused for has been taken, so it goes on where it was.
        returning = session.state == State.PAUSED and session.pause_reason == PauseReason.MOVING
        if returning and links.find(session.node_id):
            return session.node
        raise


def _best(session: Session, steady_only: bool) -> Node:
    if not (linked := links.linked_nodes()):
        raise _no_node()
    nodes = (
        usable_by(session.tenant_id).filter(pk__in=linked, draining_since=None).exclude(template_address=None)
    )
    if steady_only:
        nodes = nodes.filter(leases.steady())
    if not session._state.adding:
        # Starting there would replace the files that are still to be rescued.
        nodes = nodes.exclude(strays__session=session)
    fitting = [node for node in nodes if _fits(node, session)]
    if not fitting:
        labelled = " and has its node_labels" if session.node_labels else ""
        raise _no_room(
            f"No node that offers the {session.backend} backend{labelled} takes sessions just now."
        )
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
    return bool(node.backend(session.backend)) and session.node_labels.items() <= node.labels.items()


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
