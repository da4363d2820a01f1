"""How busy a tenant has been, step by step."""

from collections import Counter
from dataclasses import dataclass
from datetime import datetime
from statistics import fmean

from django.db.models import F, Sum

from dashboard.health import READING_SECONDS
from dashboard.models import NodeReading
from dashboard.periods import HOUR, Period, instant
from sandboxes.access import visible_sessions
from sandboxes.models import Node
from snapshots.actions.usage import usage
from snapshots.buckets import SAMPLE_SECONDS, SPANS
from snapshots.models import Bucket
from tenants.models import Member

_COUNTS = ("commands", "failed", "snapshots")


@dataclass(frozen=True)
class Step:
    at: datetime
    # The mean number of sessions that ran; None if no node was measured.
    running: float | None
    cpu_seconds: float
    commands: int
    failed: int
    snapshots: int


def activity(member: Member, period: Period) -> list[Step]:
    return _by_hour(member, period) if period.steps.step == HOUR else _by_minute(member, period)


def _by_hour(member: Member, period: Period) -> list[Step]:
    hours = usage(member, by="hour", since=period.since, until=instant(period.now))
    return [
        Step(
            hour["at"],
            hour["running_seconds"] / period.seconds_in(start),
            hour["cpu_seconds"],
            *(hour[name] for name in _COUNTS),
        )
        for start, hour in zip(period.steps, hours, strict=True)
    ]


def _by_minute(member: Member, period: Period) -> list[Step]:
    """Usage is kept by the hour, so these come from the timelines of sessions that still exist."""
    step = period.steps.step
    buckets = Bucket.objects.filter(
        session__in=visible_sessions(member).order_by(),
        span=max(span for span in SPANS if step % span == 0),
        start__gte=period.steps.start,
    )
    sums = {f"{name}_total": Sum(name) for name in ("cpu_sum", *_COUNTS)}
    rows = buckets.values(minute=F("start") / step * step).annotate(**sums).values_list("minute", *sums)
    minutes = {row[0]: row[1:] for row in rows}
    running = _running(member, period)
    steps = []
    for start in period.steps:
        cpu, *counts = minutes.get(start, [0] * len(sums))
        seen = [running[at] for at in range(start, start + step, READING_SECONDS) if at in running]
        steps.append(Step(instant(start), fmean(seen) if seen else None, cpu * SAMPLE_SECONDS, *counts))
    return steps


def _running(member: Member, period: Period) -> Counter[int]:
    found: Counter[int] = Counter()
    readings = NodeReading.objects.filter(node__in=Node.objects.all(), at__gte=period.steps.start)
    for at, by_tenant in readings.values_list("at", "running"):
        found[at] += by_tenant.get(str(member.tenant_id), 0)
    return found
