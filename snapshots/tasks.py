import threading
import time
from collections.abc import Callable
from functools import wraps

from celery import shared_task

from snapshots.actions import counting, pressure, retention, usage
from snapshots.actions.bisecting.job import advance_all
from snapshots.actions.collection import GRACE, collect_due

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

_measured_at = time.monotonic()


def _one_at_a_time(job: Callable[[], None]) -> Callable[[], None]:
    """However long it takes, it holds one of the worker's threads, and the reconciler finds another."""
    lock = threading.Lock()

    @wraps(job)
    def run() -> None:
        if lock.acquire(blocking=False):
            try:
                job()
            finally:
                lock.release()

    shared_task(run)
    return run


@_one_at_a_time
def free_space() -> None:
    for tenant in collect_due():
        pressure.measure(tenant)


@_one_at_a_time
def trim_history() -> None:
    retention.expire_due()
    pressure.thin_due()


@_one_at_a_time
def measure() -> None:
    global _measured_at
    before, _measured_at = _measured_at, time.monotonic()
    usage.count_running(_measured_at - before)
    pressure.check_room()


@_one_at_a_time
def count_changes() -> None:
    counting.count_changes()


def bisect() -> None:
    advance_all()


shared_task(bisect)
