"""Celery's worker and beat as threads, for a portal on one machine."""

import threading

from celery.beat import Scheduler, Service
from celery.worker import state

from space_portal.celery import app

_WORKER_THREADS = 8


class Jobs:
    def __init__(self) -> None:
        app.finalize()
        self._beat = Service(app, scheduler_cls=Scheduler, max_interval=1)
        self._worker = app.WorkController(
            pool_cls="threads",
            concurrency=_WORKER_THREADS,
            prefetch_multiplier=0,  # With a limit, the in-memory broker stalls for seconds between batches.
            without_gossip=True,
            without_heartbeat=True,
            without_mingle=True,
        )

    def start(self) -> None:
        threading.Thread(target=self._worker.start, name="worker", daemon=True).start()
        threading.Thread(target=self._beat.start, name="beat", daemon=True).start()

    def stop(self) -> None:
        """Starts no more jobs, and waits for none: jobs live in rows, so the next start finds them."""
        self._beat.stop()
        state.should_stop = 0  # The worker's exit code. Its loop watches for one.
