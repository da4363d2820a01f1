"""What a tenant has used, by the hour or the day."""

from datetime import datetime, timedelta
from typing import Any

from django.db import transaction
from django.db.models import Count
from django.utils import timezone

from sandboxes import links
from sandboxes.models import AWAKE, Session, State
from snapshots.buckets import add_usage, hour_of
from snapshots.models import Usage
from tenants.coordination import scope
from tenants.errors import Invalid
from tenants.models import Member
from tenants.rights import Right

STEPS = {"hour": timedelta(hours=1), "day": timedelta(days=1)}
MAX_STEPS = 1000
_USUAL_STEPS = {"hour": 24, "day": 30}
_SUMS = ("running_seconds", "cpu_seconds", "commands", "failed", "snapshots")


def usage(
    member: Member, *, by: str = "hour", since: datetime | None = None, until: datetime | None = None
) -> list[dict[str, Any]]:
    """Every step, oldest first, in UTC. `stored_bytes` is as it stood at the step's end."""
    member.require(Right.SEE)
    step, now = STEPS[by], timezone.now()

    def floor(moment: datetime) -> datetime:
        return hour_of(moment).replace(hour=0) if by == "day" else hour_of(moment)

    last = floor(min(until or now, now))
    first = floor(since) if since else last - (_USUAL_STEPS[by] - 1) * step
    if (count := (last - first) // step + 1) > MAX_STEPS:
        raise Invalid(
            f"from: A range has at most {MAX_STEPS:,} steps. Shorten it, or count by day.", field="from"
        )
    hours = Usage.objects.filter(tenant_id=member.tenant_id).order_by("hour")
    steps: list[dict[str, Any]] = [
        {"at": first + number * step, **dict.fromkeys(_SUMS, 0), "stored_bytes": None}
        for number in range(count)
    ]
    for row in hours.filter(hour__gte=first, hour__lt=last + step):
        into = steps[(row.hour - first) // step]
        into |= {name: round(into[name] + getattr(row, name), 3) for name in _SUMS}
        if row.stored_bytes is not None:
            into["stored_bytes"] = row.stored_bytes
    stored = (
        hours.filter(hour__lt=first).exclude(stored_bytes=None).values_list("stored_bytes", flat=True).last()
    )
    for each in steps:
        stored = each["stored_bytes"] = (
            (stored or 0) if each["stored_bytes"] is None else each["stored_bytes"]
        )
    if steps and last == floor(now):
        steps[-1]["stored_bytes"] = member.tenant.stored_bytes
    return steps


def count_running(seconds: float) -> None:
    """Each session that runs now is taken to have run since the last call."""
    running = Session.objects.filter(AWAKE, state=State.RUNNING, node__in=links.own_nodes())
    for tenant_id, count in running.values_list("tenant").annotate(Count("pk")).order_by():
        with scope.within(tenant_id), transaction.atomic():
            add_usage(tenant_id, hour_of(timezone.now()), running_seconds=count * seconds)
