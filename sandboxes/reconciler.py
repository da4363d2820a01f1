"""Sets what the database wants against what a node reports, and repairs the difference.

A sweep only picks sessions that look as if they need something. What is then done rests on a row and a
status that are both read with the session's turn, so work in flight is never mistaken for a fault.
"""

import logging
import threading
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta
from uuid import UUID

from django.db.models import Q
from django.utils import timezone

from sandboxes import (
    autosave,
    bursts,
    events,
    key_leases,
    lifecycle,
    links,
    metering,
    orders,
    storage,
    vaults,
)
from sandboxes.actions.sessions import delete_session
from sandboxes.models import DoomedVault, EventKind, PauseReason, Session, State
from sandboxes.threads import tidily
from space_runtime.wire import Message, WireError
from tenants import keys
from tenants.errors import Conflict

log = logging.getLogger(__name__)

# A repair that fails, say for a full disk, would otherwise freeze its sandbox again at every sweep.
_REST_AFTER_FAILURE_SECONDS = 30
# Long enough to get a turn between two quick saves. After that, the next sweep tries again.
_TURN_SECONDS = 1

_workers = ThreadPoolExecutor(8, thread_name_prefix="reconciler")
_lock = threading.Lock()
_queued: set[UUID] = set()
_resting_until: dict[UUID, float] = {}


class _Lane:
    """Saves sessions in threads of its own. A call is never lost: it waits for the session's turn."""

    def __init__(self, name: str, threads: int, save: Callable[[Session, Message], None]) -> None:
        self._threads = ThreadPoolExecutor(threads, thread_name_prefix=name)
        self._save = save
        self._waiting: set[UUID] = set()

    def soon(self, node_id: UUID, session_id: UUID, *, patience: float = lifecycle.TURN_SECONDS) -> None:
        with _lock:
            if session_id in self._waiting:
                return
            self._waiting.add(session_id)
        self._threads.submit(tidily, lambda: self._run(node_id, session_id, patience))

    def _run(self, node_id: UUID, session_id: UUID, patience: float) -> None:
        suspect = False
        try:
            bursts.wait_out(session_id)
            with links.turn(session_id, patience) as taken:
                # What is told from here on may be missing from the status that is read next.
                with _lock:
                    self._waiting.discard(session_id)
                if taken and links.find(node_id) and not lifecycle.shutting_down.is_set():
                    suspect = self._look(node_id, session_id)
        except (WireError, Conflict):
            pass  # Its node is away, or it was deleted meanwhile.
        except Exception:
            log.exception("Session %s could not be saved.", session_id)
        if suspect:
            repair_soon(node_id, session_id)

    def _look(self, node_id: UUID, session_id: UUID) -> bool:
        """Returns whether the session may need a repair too."""
        session = (
            Session.objects.select_related("tenant", "node").filter(pk=session_id, node_id=node_id).first()
        )
        if session is None:
            return True
        if (status := orders.status(session)) and keys.usable(session.tenant):
            self._save(session, status)
        return _is_suspect(session, status)


# The next command waits for the news of the last, so there are threads enough for no session to queue.
_news = _Lane("news", 256, autosave.save_news)
_rolling = _Lane("rolling", 4, autosave.roll)
_rolling_files = _Lane("rolling-files", 256, autosave.roll)


def hear_hint(node_id: UUID, session_id: UUID) -> None:
    """Returns at once."""
    _news.soon(node_id, session_id)


def sweep_soon(node_id: UUID) -> None:
    _workers.submit(tidily, lambda: sweep(node_id))


def sweep(node_id: UUID) -> None:
    try:
        statuses = orders.statuses(node_id)
    except WireError:
        return  # Its next hello starts another sweep.
    # A paused session matters only if something of it is on the node, or if it must not linger.
    at_rest = Q(state=State.PAUSED, held=False, one_off=False)
    awake = Session.objects.filter(~at_rest, node_id=node_id).select_related("tenant__budget", "node")
    sessions = {session.pk: session for session in awake}
    saving = [pk for pk, each in sessions.items() if each.state != State.PAUSED and each.saves_memory]
    storage.note_usage(node_id, (statuses[pk] for pk in saving if pk in statuses))
    suspects = set(statuses) - set(sessions)
    suspects.update(DoomedVault.objects.filter(node_id=node_id).values_list("pk", flat=True))
    for session in sessions.values():
        status = statuses.get(session.pk)
        if _is_suspect(session, status):
            suspects.add(session.pk)
        elif status and autosave.rolling_due(session, status):
            lane = _rolling if autosave.memory_due(session, status) else _rolling_files
            lane.soon(node_id, session.pk, patience=_TURN_SECONDS)
        elif status and autosave.news_due(session, status):
            _news.soon(node_id, session.pk)
    for session_id in suspects:
        repair_soon(node_id, session_id)


def _is_suspect(session: Session, status: Message | None) -> bool:
    if not keys.is_known(session.tenant) or not keys.usable(session.tenant):
        return True
    notices = status and events.unrecorded(events.notices(status))
    return bool(notices or not lifecycle.agree(session, status) or _due(session, status))


def repair_soon(node_id: UUID, session_id: UUID) -> None:
    """Returns at once, so that one slow save holds up neither a sweep nor the node's link."""
    now = time.monotonic()
    with _lock:
        for rested in [key for key, until in _resting_until.items() if until <= now]:
            del _resting_until[rested]
        if session_id in _queued or session_id in _resting_until:
            return
        _queued.add(session_id)
    _workers.submit(tidily, lambda: _try_repair(node_id, session_id))


def _try_repair(node_id: UUID, session_id: UUID) -> None:
    with _lock:
        _queued.discard(session_id)
    try:
        with links.turn(session_id, _TURN_SECONDS) as taken:
            if taken and links.find(node_id) and not lifecycle.shutting_down.is_set():
                repair(node_id, session_id)
    except (Conflict, keys.KeyUnavailable):
        pass  # It was deleted meanwhile, or the next sweep finds that its key has gone.
    except Exception as error:
        if isinstance(error, WireError) and error.code == links.NODE_AWAY:
            return
        log.error("Session %s could not be repaired: %r", session_id, error, exc_info=True)
        with _lock:
            _resting_until[session_id] = time.monotonic() + _REST_AFTER_FAILURE_SECONDS


def repair(node_id: UUID, session_id: UUID) -> None:
    """With the session's turn."""
    session = Session.objects.filter(pk=session_id, node_id=node_id).select_related("tenant").first()
    if session is None:
        return _release_unknown(node_id, session_id)
    if session.tenant.deleted_at:
        return None
    if not keys.usable(session.tenant):
        return key_leases.stop(session)
    status = lifecycle.settle(session)
    if session.state == State.RUNNING and status is None:
        return
    reason = _due(session, status)
    if reason and session.one_off and reason != PauseReason.BUDGET:
        delete_session(session)
    elif reason:
        try:
            lifecycle.pause(session, reason)
        except WireError as error:
            if error.code != links.NODE_AWAY:
                events.record(session, EventKind.FAILED, f"It could not be paused. {error.message}")
            raise


def _due(session: Session, status: Message | None) -> PauseReason | None:
    """Why a session that is in order must now be paused or, if it is one-off, destroyed."""
    idle_timeout, run_seconds = session.idle_timeout, session.limits["run_seconds"]
    if session.state == State.PAUSED and session.one_off and idle_timeout is not None:
        if session.pause_reason in (PauseReason.KEY, PauseReason.BUDGET):
            return None  # It was not idle, and can't be used.
        left_alone = timezone.now() - session.state_changed_at
        return PauseReason.IDLE if left_alone >= timedelta(seconds=idle_timeout) else None
    if session.state != State.RUNNING or status is None:
        return None
    if run_seconds is not None and status["running_seconds"] >= run_seconds:
        return PauseReason.TIME_LIMIT
    if idle_timeout is not None and status["idle_seconds"] >= idle_timeout:
        return PauseReason.IDLE
    if session.one_off and status["commands_finished"] and not links.is_attended(session.pk):
        return PauseReason.REQUESTED
    return PauseReason.BUDGET if metering.budget_is_spent(session) else None


def _release_unknown(node_id: UUID, session_id: UUID) -> None:
    if status := orders.statuses(node_id, session=str(session_id)).get(session_id):
        orders.release(node_id, session_id, status["epoch"])
    if doomed := DoomedVault.objects.filter(pk=session_id, node_id=node_id).first():
        # Orders run one at a time, so after this one nothing is still writing to the vault.
        orders.release(node_id, session_id, doomed.epoch)
        vaults.destroy_one_off(session_id)
        doomed.delete()
