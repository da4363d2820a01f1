"""Moving bisections on. No thread waits for a test, so a slow one holds up no other job."""

import logging
import threading
import time
from datetime import timedelta
from uuid import UUID

from django.db import transaction
from django.db.models import QuerySet
from django.utils import timezone

from sandboxes import lifecycle
from sandboxes.actions.sessions import delete_session
from sandboxes.models import Session
from sandboxes.replies import ANSWER_SECONDS
from snapshots.actions.bisecting import choosing, trials
from snapshots.actions.bisecting.searches import finish
from snapshots.models import Bisection, BisectionState, BisectionStep
from tenants import keys
from tenants.coordination import scope, turns
from tenants.errors import Unavailable
from tenants.prepared import prepared

log = logging.getLogger(__name__)

# Starting a fork of a large session takes long, and most of the worker's threads must stay free.
_threads = threading.BoundedSemaphore(2)
# A search goes on at once while its tests are quick, until it has had this long.
_SLICE_SECONDS = 3
_LOOK_AGAIN_SECONDS = 0.15


@prepared
def _running() -> QuerySet[Bisection, tuple[UUID, UUID]]:
    running = Bisection.objects.filter(state=BisectionState.RUNNING)
    return running.order_by("advanced_at").values_list("pk", "session__tenant")


def has_work() -> bool:
    return bool(_running() or _stray_forks())


def advance_all() -> None:
    if not _threads.acquire(blocking=False):
        return
    try:
        for fork in _stray_forks():
            delete_session(fork)
        for pk, tenant_id in _running():
            with turns.turn(f"bisection {pk}", 0) as taken, scope.within(tenant_id):
                if taken:
                    _advance_safely(pk)
    finally:
        _threads.release()


@prepared
def _stray_forks() -> QuerySet[Session]:
    """A crash, or the deletion of the session under test, leaves a throwaway that no job names."""
    in_use = BisectionStep.objects.filter(ended_at=None, fork__isnull=False).values("fork")
    return Session.objects.filter(throwaway=True, building=None).exclude(pk__in=in_use)


def _advance_safely(pk: UUID) -> None:
    running = Bisection.objects.filter(pk=pk, state=BisectionState.RUNNING)
    running.update(advanced_at=timezone.now())
    deadline = time.monotonic() + _SLICE_SECONDS
    while time.monotonic() < deadline and not lifecycle.shutting_down.is_set():
        if (bisection := running.select_related("session__tenant", "session__node").first()) is None:
            return
        if not keys.usable(bisection.session.tenant):
            # Its test stands still meanwhile, which must not count as a timeout.
            later = timezone.now() + timedelta(seconds=bisection.timeout + ANSWER_SECONDS)
            bisection.steps.filter(ended_at=None).exclude(overdue_at=None).update(overdue_at=later)
            return
        try:
            if not _advance(bisection):
                return
        except Unavailable:
            return
        except Exception:
            if not lifecycle.shutting_down.is_set() and running.exists():
                log.exception("Bisection %s failed.", pk)
                finish(
                    bisection, BisectionState.FAILED, "It met an internal error. The server's log has more."
                )
            return


def _advance(bisection: Bisection) -> bool:
    """Returns whether there may be more to do at once."""
    step = bisection.steps.filter(ended_at=None).select_related("fork__tenant").first()
    if step is None:
        return _add_step(bisection)
    was_running = step.overdue_at is not None
    if trials.advance(bisection, step):
        return True
    if just_started := not was_running and step.overdue_at is not None:
        time.sleep(_LOOK_AGAIN_SECONDS)
    return just_started


def _add_step(bisection: Bisection) -> bool:
    if (chosen := choosing.next_snapshot(bisection)) is None:
        return False
    at = bisection.session.snapshots.filter(pk=chosen).values_list("created_at", flat=True).first()
    with transaction.atomic():
        if Bisection.objects.filter(pk=bisection.pk, state=BisectionState.RUNNING).exists():
            bisection.steps.create(snapshot=chosen, snapshot_at=at)
    return True
