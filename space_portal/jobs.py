"""Celery's worker and beat, as threads of `space up` or `space worker`, and each process's own chores."""

import logging
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from functools import cached_property
from importlib import import_module
from typing import Any

from celery.beat import ScheduleEntry, Scheduler
from celery.signals import task_postrun
from celery.worker import state
from django.conf import settings
from django.db import Error as DatabaseFailure

from space_portal.celery import APPS, app
from space_portal.metrics import LAST_JOB_KEY
from space_runtime.host import heap
from tenants.coordination import shared_memory, turns
from tenants.coordination.chores import Chore, Chores
from tenants.coordination.sqlite.base import close_unneeded_connections

log = logging.getLogger(__name__)

_WORKER_THREADS = 8
_STAND_BY_SECONDS = 1


def chores() -> Chores:
    of_apps = (each for name in APPS for each in getattr(import_module(f"{name}.tasks"), "CHORES", ()))
    return Chores([*of_apps, Chore(_give_memory_back, heap.GIVE_BACK_SECONDS)])


def _give_memory_back() -> None:
    close_unneeded_connections()
    heap.give_back()


class _Scheduler(Scheduler):  # type: ignore[misc]
    """Sending a job costs far more than asking its app's `NEEDED_IF` whether it would find work.

    A fleet sends them all, since the age of the last job shows whether any worker runs.
    """

    @cached_property
    def _needed_if(self) -> dict[str, Callable[[], object]]:
        tables = (getattr(import_module(f"{name}.tasks"), "NEEDED_IF", {}) for name in APPS)
        return {} if settings.SPACE_FLEET else {name: ask for table in tables for name, ask in table.items()}

    def apply_entry(self, entry: ScheduleEntry, producer: Any = None) -> None:
        with suppress(DatabaseFailure):  # The job meets it too, and tells of it.
            if entry.name in self._needed_if and not self._needed_if[entry.name]():
                return
        super().apply_entry(entry, producer)


class Jobs:
    def __init__(self) -> None:
        app.finalize()
        self._stopped = threading.Event()
        self._worker = app.WorkController(
            pool_cls="threads",
            concurrency=_WORKER_THREADS,
            prefetch_multiplier=0,  # With a limit, the in-memory broker stalls for seconds between batches.
            use_eventloop=False,
            without_gossip=True,
            without_heartbeat=True,
            without_mingle=True,
        )
        self._threads = [
            threading.Thread(target=self._worker.start, name="worker", daemon=True),
            threading.Thread(target=self._stand_for_beat, name="beat", daemon=True),
        ]

    def start(self) -> None:
        task_postrun.connect(_note_job)
        for thread in self._threads:
            thread.start()

    @property
    def alive(self) -> bool:
        return all(thread.is_alive() for thread in self._threads)

    def stop(self) -> None:
        """Starts no more jobs, and waits for none: jobs live in rows, so the next start finds them."""
        self._stopped.set()
        state.should_stop = 0  # The worker's exit code. Its loop watches for one.

    def _stand_for_beat(self) -> None:
        """Of several workers, one is the beat for as long as it lives."""
        while not self._stopped.is_set():
            try:
                with turns.turn("beat", 0) as taken:
                    if taken:
                        self._beat()
            except Exception as error:
                log.warning("The beat has stopped, and starts again: %r", error)
            self._stopped.wait(_STAND_BY_SECONDS)

    def _beat(self) -> None:
        scheduler = _Scheduler(app, max_interval=1)
        while not self._stopped.is_set():
            turns.require_unbroken()
            can_send = not settings.SPACE_FLEET or shared_memory.attempt(lambda redis: redis.ping())
            self._stopped.wait(scheduler.tick() if can_send else _STAND_BY_SECONDS)


def _note_job(**_: Any) -> None:
    shared_memory.attempt(lambda redis: redis.set(LAST_JOB_KEY, time.time()))
