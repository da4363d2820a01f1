import time
from collections.abc import Callable
from contextlib import suppress
from uuid import uuid4

from celery import shared_task
from django.conf import settings

from snapshots.actions import counting, pressure, retention, usage
from snapshots.actions.bisecting.job import advance_all, has_work
from snapshots.actions.collection import GRACE, collect_due
from space_runtime.store import StoreError
from tenants.coordination import turns
from tenants.coordination.chores import Chore
from tenants.errors import SpaceError

_MEASURE_SECONDS = min(10, GRACE.total_seconds())
_SECONDS = {
    "bisect": 1,
    "free_space": min(30, GRACE.total_seconds()),
    "trim_history": min(60, GRACE.total_seconds()),
    "measure": _MEASURE_SECONDS,
    "count_changes": 1,
}

BEAT_SCHEDULE = {
    name: {"task": f"snapshots.tasks.{name}", "schedule": seconds, "options": {"expires": seconds}}
    for name, seconds in _SECONDS.items()
}
NEEDED_IF = {"bisect": has_work, "count_changes": counting.tenants_waiting}

_measured_at = time.monotonic()
# One thread of each worker.
_COUNTING_HERE = f"counting in {uuid4()}"


def _job(work: Callable[[], None]) -> Callable[[], None]:
    """However long it takes, it holds one thread of one worker."""
    shared_task(run := turns.one_at_a_time(work))
    return run


@_job
def free_space() -> None:
    for tenant in collect_due():
        with suppress(StoreError, SpaceError):  # The next look at the room measures it too.
            pressure.measure(tenant)


@_job
def trim_history() -> None:
    retention.expire_due()
    pressure.thin_due()


@_job
def measure() -> None:
    pressure.check_room()


def count_changes() -> None:
    with turns.turn(_COUNTING_HERE, 0) as taken:
        if taken:
            counting.count_changes()


def bisect() -> None:
    advance_all()


def count_running() -> None:
    global _measured_at
    before, _measured_at = _measured_at, time.monotonic()
    usage.count_running(_measured_at - before)


shared_task(bisect)
shared_task(count_changes)

CHORES = [Chore(count_running, 60 if settings.SPACE_FLEET else _MEASURE_SECONDS)]
