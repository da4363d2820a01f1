"""Measuring nodes, and reading those measurements back."""

import logging
import time
from dataclasses import dataclass
from datetime import datetime
from typing import Any
from uuid import UUID

from django.db.models import Avg, Count, F, Max, Min

from dashboard.models import NodeReading
from dashboard.periods import Period, instant
from sandboxes import links
from sandboxes.access import visible_sessions
from sandboxes.fleet import offers, reports
from sandboxes.models import AWAKE, Node, Session, State
from space_runtime.wire import WireError
from tenants.coordination import scope
from tenants.models import Member

log = logging.getLogger(__name__)

READING_SECONDS = 30
KEPT_SECONDS = 7 * 24 * 3600
_ANSWER_SECONDS = 10
# An older reading is not passed off as the present.
_FRESH_SECONDS = 4 * READING_SECONDS
_OVER_A_STEP = {
    "cpus": Max,
    "load": Avg,
    "memory_total_mb": Max,
    "memory_available_mb": Min,
    "disk_total_mb": Max,
    "disk_free_mb": Min,
}


def measure(node_id: UUID) -> None:
    """Does nothing if the node has been measured in this half minute."""
    at = int(time.time()) // READING_SECONDS * READING_SECONDS
    readings = NodeReading.objects.filter(node_id=node_id)
    if readings.filter(at=at).exists():
        return
    try:
        said = reports.health(links.order(node_id, "node.health", seconds=_ANSWER_SECONDS))
    except WireError as error:
        log.info("Node %s was not measured: %s", node_id, error.message)
        return
    running = Session.objects.filter(AWAKE, node_id=node_id, state=State.RUNNING, throwaway=False)
    counts = {str(tenant): count for tenant, count in running.values_list("tenant").annotate(Count("pk"))}
    figures = {name: said[name] for name in _OVER_A_STEP}
    reading = NodeReading(node_id=node_id, at=at, running=counts, **figures)
    with scope.within(node_id):
        NodeReading.objects.bulk_create([reading], ignore_conflicts=True)
        readings.filter(at__lte=at - KEPT_SECONDS).delete()


@dataclass(frozen=True)
class Reading:
    at: datetime
    cpus: float
    load: float
    memory_total_mb: float
    memory_available_mb: float
    disk_total_mb: float
    disk_free_mb: float


@dataclass(frozen=True)
class NodeHealth:
    id: UUID
    name: str
    connected: bool
    version: str
    backends: list[str]
    problems: list[dict[str, str]]
    running_sessions: int
    health: Reading | None
    history: list[Reading]


def node_health(member: Member, period: Period) -> list[NodeHealth]:
    """The figures are of the whole machine. Of sessions, only the member's tenant's are counted."""
    running = visible_sessions(member).filter(state=State.RUNNING).order_by()
    counts = dict(running.values_list("node").annotate(Count("pk")))
    linked = links.linked_nodes()
    return [
        NodeHealth(
            id=node.pk,
            name=node.name,
            connected=node.pk in linked,
            version=node.version,
            backends=[backend["name"] for backend in node.backends],
            problems=node.problems,
            running_sessions=counts.get(node.pk, 0),
            health=_latest(node, period) if node.pk in linked else None,
            history=_history(node, period),
        )
        for node in offers.usable_by(member.tenant_id).order_by("name")
    ]


def last_figures(node: Node) -> dict[str, float] | None:
    """A node that has joined tells them with each beat. The local one has no lease, and so no beat."""
    if not node.local and node.health:
        return {name: node.health[name] for name in _OVER_A_STEP}
    last = node.readings.order_by("-at").first()
    return None if last is None else {name: getattr(last, name) for name in _OVER_A_STEP}


def _latest(node: Node, period: Period) -> Reading | None:
    fresh = node.readings.filter(at__gte=period.now - _FRESH_SECONDS).order_by("-at")
    return next((_reading(*row) for row in fresh.values_list("at", *_OVER_A_STEP)[:1]), None)


def _history(node: Node, period: Period) -> list[Reading]:
    step = period.steps.step
    steps = node.readings.filter(at__gte=period.steps.start).values(start=F("at") / step * step)
    summed = {f"{name}_over_step": how(name) for name, how in _OVER_A_STEP.items()}
    return [
        _reading(*row) for row in steps.annotate(**summed).order_by("start").values_list("start", *summed)
    ]


def _reading(at: int, *figures: Any) -> Reading:
    return Reading(instant(at), *figures)
