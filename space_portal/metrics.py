"""What Prometheus is told (docs/operations.md). No label names a tenant or a session."""

import time
from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import Any

from django.conf import settings
from django.db import Error as DatabaseFailure
from django.db import connection
from django.db.models import Count
from django.dispatch import receiver
from django.http import HttpRequest
from prometheus_client import CollectorRegistry, Counter, Histogram, ProcessCollector
from prometheus_client.core import GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from sandboxes import links, signals, vaults
from sandboxes.actions import nodes
from sandboxes.models import AWAKE, ON_THE_WAY, Session, State
from tenants.coordination import shared_memory

LAST_JOB_KEY = "space-portal.last-job"

_METHODS = ("GET", "HEAD", "POST", "PUT", "PATCH", "DELETE")

registry = CollectorRegistry()
_requests = Histogram(
    "space_request_seconds",
    "Time until a reply begins.",
    ["method", "route", "status"],
    buckets=(0.01, 0.05, 0.25, 1, 5, 30),
    registry=registry,
)
_starts = Counter("space_starts", "Sandboxes that this portal has started.", ["warm"], registry=registry)


@receiver(signals.session_started)
def _count_start(session: Session, **_: Any) -> None:
    _starts.labels(str(session.started_warm).lower()).inc()


def count_request(request: HttpRequest, status: int, seconds: float) -> None:
    if settings.SPACE_METRICS_TOKEN:
        route = request.resolver_match.route if request.resolver_match else "unknown"
        method = request.method if request.method in _METHODS else "other"
        _requests.labels(method, route, f"{status // 100}xx").observe(seconds)


def _gauge(name: str, about: str, values: float | Iterable[tuple[Any, float]], label: str = "") -> Metric:
    if not isinstance(values, Iterable):
        return GaugeMetricFamily(f"space_{name}", about, values)
    gauge = GaugeMetricFamily(f"space_{name}", about, labels=[label])
    for key, value in values:
        gauge.add_metric([str(key)], value)
    return gauge


class _AsItStands(Collector):
    def collect(self) -> Iterator[Metric]:
        relayed = [link.relayed for link in links.all_links()]
        counts = {"own": relayed.count(False), "relayed": relayed.count(True)}
        yield _gauge("node_links", "Nodes that this portal reaches.", counts.items(), "way")
        if pool := getattr(connection, "pool", None):
            waiting = pool.get_stats().get("requests_waiting", 0)
            yield _gauge("database_waiters", "Threads of this portal that wait for a connection.", waiting)
        up = {"database": False, "store": vaults.store_is_up()}
        with suppress(DatabaseFailure):
            yield from [*_of_the_fleet()]
            up["database"] = True
        if settings.SPACE_FLEET:
            up["redis"] = bool(shared_memory.attempt(lambda redis: redis.ping()))
            if last := shared_memory.attempt(lambda redis: redis.get(LAST_JOB_KEY)):
                yield _gauge(
                    "last_job_age_seconds", "Since any worker ended a job.", time.time() - float(last)
                )
        yield _gauge("service_up", "Whether this portal reaches it.", up.items(), "service")


def _of_the_fleet() -> Iterator[Metric]:
    awake = Session.objects.filter(AWAKE)
    states = dict.fromkeys(State.values, 0) | dict(awake.values_list("state").annotate(Count("pk")))
    states["held"] = states.pop(State.PAUSED)
    yield _gauge("sessions", "Sessions that have a sandbox.", states.items(), "state")
    behind = awake.filter(state=State.RUNNING).exclude(snapshot_problem=None).count()
    yield _gauge("sessions_behind", "Running sessions whose snapshots fail.", behind)
    waiting = Session.objects.filter(state=State.PAUSED, pause_reason__in=ON_THE_WAY).count()
    yield _gauge("sessions_waiting_for_a_node", "Sessions taken off a node and not yet running.", waiting)
    found = list(nodes.all_nodes())
    states = {state: sum(nodes.state_of(node) == state for node in found) for state in nodes.STATES}
    yield _gauge("nodes", "Nodes that are not revoked.", states.items(), "state")
    yield _gauge(
        "node_sessions", "Sessions with a sandbox there.", ((node, node.awake) for node in found), "node"
    )


ProcessCollector(registry=registry)
registry.register(_AsItStands())
