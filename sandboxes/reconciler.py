"""Sets what the database wants against what a node reports, and repairs the difference.

A sweep only picks sessions that look as if they need something. What is then done rests on a row and a
status that are both read with the session's turn, so work in flight is never mistaken for a fault.
"""

import logging
import random
import time
from collections.abc import Callable
from contextlib import suppress
from datetime import timedelta
from functools import partial
from uuid import UUID

from django.conf import settings
from django.db import OperationalError
from django.db.models import Q, QuerySet
from django.utils import timezone

from sandboxes import (
    attendance,
    autosave,
    bursts,
    events,
    key_leases,
    lifecycle,
    links,
    metering,
    orders,
    pace,
    settling,
    storage,
    vaults,
)
from sandboxes.actions.sessions import delete_session
from sandboxes.backoff import Backoff
from sandboxes.fleet import moving, strays
from sandboxes.lanes import Lanes
from sandboxes.models import AWAKE, DoomedVault, EventKind, Node, PauseReason, Session, State, Stray
from space_runtime.wire import Message, WireError
from tenants import keys
from tenants.coordination import scope, turns
from tenants.errors import Conflict
from tenants.models import Tenant
from tenants.prepared import prepared

log = logging.getLogger(__name__)

# A repair that fails, say for a full disk, would otherwise freeze its sandbox again at every sweep.
_FIRST_REST_SECONDS, _REST_AFTER_FAILURE_SECONDS = 4, 60
# Long enough to get a turn between two quick saves. After that, the next sweep tries again.
_TURN_SECONDS = 1

# A sweep costs more with each session, so a fleet's busy nodes have fewer.
_REST_A_SESSION, _LONGEST_REST_SECONDS = 0.1, 10
# What a sweep never looks at.
_UNSWEPT = (
    *("name", "labels", "node_labels", "env_names", "sealed_env", "wrapped_key", "created_by", "template"),
    *("template_address", "template_digest", "manifest", "first_tree", "head", "parent", "parent_session"),
)

# A one-off session outlasts these pauses.
_NO_FAULT_OF_ITS_OWN = (PauseReason.KEY, PauseReason.BUDGET, PauseReason.ISOLATION)

_rests_until: dict[UUID, float] = {}
_sweeps = Lanes("sweep", 1)
_repairs = Lanes("repair", 8)
_failures = Backoff(_REST_AFTER_FAILURE_SECONDS)


Save = Callable[[Session, Message], None]

# The next command waits for the news of the last, so there are threads enough for few sessions to queue.
_news = Lanes("news", 64)
_rolling, _rolling_files = Lanes("rolling save", 4), Lanes("rolling save of files", 8)


def _save(node_id: UUID, session_id: UUID, save: Save, patience: float) -> None:
    # A failure means that its node is away, or that it was deleted meanwhile.
    with suppress(WireError, Conflict), turns.turn(session_id, patience) as taken:
        if taken and _tends(node_id) and _look(node_id, session_id, save):
            repair_soon(node_id, session_id)


def _look(node_id: UUID, session_id: UUID, save: Save) -> bool:
    """Returns whether the session may need a repair too."""
    if (session := _placed_on.first(node_id, session_id)) is None:
        return True
    if (status := orders.status(session)) and keys.usable(session.tenant):
        with scope.within(session.tenant_id):
            save(session, status)
    return _is_suspect(session, status)


def _save_news(node_id: UUID, session_id: UUID) -> None:
    """It is never lost: it waits for the session's turn."""
    bursts.wait_out(session_id)
    _save(node_id, session_id, autosave.save_news, lifecycle.TURN_SECONDS)


def _roll(node_id: UUID, session_id: UUID) -> None:
    bursts.wait_out(session_id)
    with pace.routine():
        _save(node_id, session_id, autosave.roll, _TURN_SECONDS)


def _tends(node_id: UUID) -> bool:
    return bool(links.find(node_id)) and not lifecycle.shutting_down.is_set()


@prepared
def _placed_on(node_id: UUID, session_id: UUID) -> QuerySet[Session]:
    return Session.objects.filter(node_id=node_id, pk=session_id).select_related("tenant__budget", "node")


def hear_hint(node_id: UUID, session_id: UUID) -> None:
    """Returns at once."""
    _news.soon(node_id, session_id, partial(_save_news, node_id, session_id))


def sweep_soon(node_id: UUID) -> None:
    _sweeps.soon(node_id, node_id, partial(sweep, node_id))


def sweep_due() -> None:
    for node_id in links.own_nodes():
        if time.monotonic() >= _rests_until.get(node_id, 0):
            sweep_soon(node_id)


def sweep(node_id: UUID) -> None:
    try:
        statuses = orders.statuses(node_id)
    except WireError:
        return  # Its next hello starts another sweep.
    if settings.SPACE_FLEET:
        # At random, or all nodes would stay in the step in which they came.
        rest = min(1 + len(statuses) * _REST_A_SESSION, _LONGEST_REST_SECONDS) * random.uniform(0.7, 1)
        _rests_until[node_id] = time.monotonic() + rest
    sessions = _tended(node_id)
    saving = [each for each in sessions.values() if each.state != State.PAUSED and each.saves_memory]
    storage.note_usage(
        node_id, (_memory_mb(each, statuses[each.pk]) for each in saving if each.pk in statuses)
    )
    suspects = (set(statuses) - set(sessions)) | set(_leftovers_on(node_id))
    for session in sessions.values():
        status = statuses.get(session.pk)
        if _is_suspect(session, status):
            suspects.add(session.pk)
        elif status and autosave.rolling_due(session, status):
            lanes = _rolling if autosave.memory_due(session, status) else _rolling_files
            lanes.soon(node_id, session.pk, partial(_roll, node_id, session.pk))
        elif status and autosave.news_due(session, status):
            hear_hint(node_id, session.pk)
    for session_id in suspects:
        repair_soon(node_id, session_id)


@prepared
def _leftovers_on(node_id: UUID) -> QuerySet[DoomedVault, UUID]:
    stray = Stray.objects.filter(node_id=node_id).values_list("session_id", flat=True)
    return DoomedVault.objects.filter(node_id=node_id).values_list("session_id", flat=True).union(stray)


@prepared
def _tended_rows(node_id: UUID) -> QuerySet[Session]:
    """A paused session matters only if something of it is on the node, or if it must not linger."""
    return Session.objects.filter(AWAKE | Q(one_off=True), node_id=node_id).defer(*_UNSWEPT)


def _tended(node_id: UUID) -> dict[UUID, Session]:
    if not (sessions := _tended_rows(node_id)):
        return {}
    # Each is read once, and not again with every session.
    node = Node.objects.get(pk=node_id)
    tenants = Tenant.objects.select_related("budget").in_bulk({each.tenant_id for each in sessions})
    for each in sessions:
        each.node, each.tenant = node, tenants[each.tenant_id]
    return {each.pk: each for each in sessions}


def _memory_mb(session: Session, status: Message) -> float:
    """A tenant's own node must not be able to claim the room of all."""
    return float(min(max(status["usage"]["memory_mb"], 0), 2 * session.limits["memory_mb"]))


def _is_suspect(session: Session, status: Message | None) -> bool:
    if not keys.is_known(session.tenant) or not keys.usable(session.tenant):
        return True
    notices = status and status["notices"] and events.unrecorded(events.notices(status))
    return bool(notices or not settling.agree(session, status) or _due(session, status))


def repair_soon(node_id: UUID, session_id: UUID) -> None:
    """Returns at once, so that one slow save holds up neither a sweep nor the node's link."""
    if not _failures.resting((node_id, session_id)):
        _repairs.soon(node_id, session_id, partial(_try_repair, node_id, session_id))


def _try_repair(node_id: UUID, session_id: UUID) -> None:
    if not _tends(node_id):
        return
    try:
        if stray := Stray.objects.filter(node_id=node_id, session_id=session_id).first():
            strays.rescue(stray)
        elif Session.objects.filter(pk=session_id).exclude(node_id=node_id).exists():
            _release_moved(node_id, session_id)
        else:
            with turns.turn(session_id, _TURN_SECONDS) as taken:
                if taken and _tends(node_id):
                    repair(node_id, session_id)
        _failures.worked((node_id, session_id))
    except (Conflict, keys.KeyUnavailable):
        pass  # It was deleted meanwhile, or the next sweep finds that its key has gone.
    except Exception as error:
        if isinstance(error, WireError) and error.code == links.NODE_AWAY:
            return
        foreseen = isinstance(error, WireError | OperationalError)
        log.error("Session %s could not be repaired: %r", session_id, error, exc_info=not foreseen)
        _failures.failed((node_id, session_id), _FIRST_REST_SECONDS)


def repair(node_id: UUID, session_id: UUID) -> None:
    """With the session's turn."""
    session = Session.objects.select_related("tenant", "node").filter(pk=session_id).first()
    if session is None:
        _release_unknown(node_id, session_id)
    # What it has on a node that it has left, or was lost with, is seen to at the next sweep.
    elif session.node_id == node_id and not session.tenant.deleted_at and not _has_stray(session):
        with scope.within(session.tenant_id):
            _repair(session)


def _has_stray(session: Session) -> bool:
    return session.state == State.PAUSED and session.strays.filter(node_id=session.node_id).exists()


def _repair(session: Session) -> None:
    if not keys.usable(session.tenant):
        return key_leases.stop(session)
    status = settling.settle(session)
    if session.state == State.RUNNING and status is None:
        return None
    reason = _due(session, status)
    if reason == PauseReason.MOVING:
        return moving.evict(session) if session.held else moving.leave(session)
    if reason and session.one_off and reason not in _NO_FAULT_OF_ITS_OWN:
        delete_session(session)
    elif reason:
        try:
            lifecycle.pause(session, reason)
        except WireError as error:
            if error.code != links.NODE_AWAY:
                events.record_state(session, EventKind.FAILED, f"It could not be paused. {error.message}")
            raise
    return None


def _due(session: Session, status: Message | None) -> PauseReason | None:
    """Why a session that is in order must now be paused or, if it is one-off, destroyed."""
    idle_timeout, run_seconds = session.idle_timeout, session.limits["run_seconds"]
    if session.state == State.PAUSED and session.held and session.node.drain_forced:
        return PauseReason.MOVING
    if session.state == State.PAUSED and session.one_off and idle_timeout is not None:
        if session.pause_reason in _NO_FAULT_OF_ITS_OWN:
            return None  # It was not idle, and can't be used.
        left_alone = timezone.now() - session.state_changed_at
        return PauseReason.IDLE if left_alone >= timedelta(seconds=idle_timeout) else None
    if session.state != State.RUNNING or status is None:
        return None
    if session.must_move:
        return PauseReason.ISOLATION
    if run_seconds is not None and status["running_seconds"] >= run_seconds:
        return PauseReason.TIME_LIMIT
    if idle_timeout is not None and status["idle_seconds"] >= idle_timeout:
        return PauseReason.IDLE
    if session.one_off and status["commands_finished"] and attendance.is_abandoned(session.pk):
        return PauseReason.REQUESTED
    if metering.budget_is_spent(session):
        return PauseReason.BUDGET
    return PauseReason.MOVING if moving.should_leave(session, status) else None


def _release_moved(node_id: UUID, session_id: UUID) -> None:
    """Without the turn, which a node must not be able to hold for a session that isn't its own.

    If the session comes back to this node meanwhile, it has a higher epoch, and the order is refused.
    """
    status = orders.statuses(node_id, session=str(session_id)).get(session_id)
    elsewhere = Session.objects.filter(pk=session_id).exclude(node_id=node_id).exclude(strays__node=node_id)
    if status and elsewhere.exists():
        orders.release(node_id, session_id, status["epoch"])


def _release_unknown(node_id: UUID, session_id: UUID) -> None:
    if status := orders.statuses(node_id, session=str(session_id)).get(session_id):
        orders.release(node_id, session_id, status["epoch"])
    if doomed := DoomedVault.objects.filter(pk=session_id, node_id=node_id).first():
        # Orders run one at a time, so after this one nothing is still writing to the vault.
        orders.release(node_id, session_id, doomed.epoch)
        vaults.destroy_one_off(session_id)
        doomed.delete()
