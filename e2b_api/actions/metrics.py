"""A sandbox's use of CPU, memory and disk: the timeline's samples, and this moment."""

import time
from contextlib import suppress
from dataclasses import dataclass

from e2b_api.limits import MAX_METRICS
from sandboxes import orders
from sandboxes.models import Session
from snapshots.buckets import SPANS
from space_runtime.wire import WireError


@dataclass(frozen=True)
class Metric:
    at: int
    cores: float
    memory_mb: int
    # Today's, since no history of it is kept.
    disk_mb: int


def metrics_of(session: Session, start: int = 0, end: int = 2**40) -> list[Metric]:
    """Oldest first. A stretch in which nothing ran has none."""
    usage, span = None, SPANS[0]
    with suppress(WireError):
        usage = (orders.status(session) or {}).get("usage")
    disk_mb = usage["disk_mb"] if usage else 0
    rows = session.buckets.filter(span=span, samples__gt=0, start__gt=start - span, start__lte=end)
    found = {
        each.start: Metric(each.start, each.cpu_sum / each.samples, each.memory_mb, disk_mb)
        for each in rows.order_by("-start")[:MAX_METRICS]
    }
    now = int(time.time()) // span * span
    if usage and usage["memory_mb"] and start - span < now <= end:
        found[now] = Metric(now, usage["cpu"], usage["memory_mb"], disk_mb)
    return [found[at] for at in sorted(found)]
