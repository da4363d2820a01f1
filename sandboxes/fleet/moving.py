"""Takes sessions off nodes that are lost or are being drained, and starts them elsewhere."""

import logging
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from datetime import timedelta
from functools import partial
from uuid import UUID

from django.db import transaction
from django.db.models import Q, QuerySet
from django.utils import timezone

from sandboxes import lifecycle, links, vaults
from sandboxes.actions.sessions import delete_session
from sandboxes.backoff import Backoff
from sandboxes.fleet import leases, losses, placement
from sandboxes.lanes import Lanes
from sandboxes.models import (
    AWAKE,
    ON_THE_WAY,
    DoomedVault,
    EventKind,
    Node,
    PauseReason,
    Session,
    State,
)
from space_runtime.wire import Message
from tenants import audit, keys
from tenants.coordination import turns
from tenants.errors import SpaceError, Unavailable
from tenants.prepared import prepared

log = logging.getLogger(__name__)

# A drain waits this long for a session to be between two calls.
_QUIET_WAIT = timedelta(seconds=60)
_UNMOVABLE_REST_SECONDS = 300
_MOST_TRIES, _TRIES_WITHIN = 5, timedelta(hours=1)

_lanes = Lanes("move", 8)
_waiting, _failing, _unmovable = Backoff(5), Backoff(30), Backoff()


@prepared
def _lost_nodes() -> QuerySet[Node, UUID]:
    return leases.lapsed().values_list("pk", flat=True)


@prepared
def _on_the_way() -> QuerySet[Session, tuple[UUID, UUID]]:
    due = Session.objects.filter(pause_reason__in=ON_THE_WAY, state=State.PAUSED, tenant__deleted_at=None)
    return due.values_list("pk", "node")


def tend() -> None:
    """Returns at once. Any process may call it."""
    if lost := _lost_nodes():
        _tend_lost(lost)
    _take_step(_on_the_way(), _go_on)


def _take_step(sessions: Iterable[tuple[UUID, UUID]], step: Callable[[Session], None]) -> None:
    for pk, node_id in sessions:
        if not _waiting.resting(pk) and not _failing.resting(pk):
            _lanes.soon(node_id, pk, partial(_with_turn, pk, step))


def _tend_lost(lost: list[UUID]) -> None:
    stranded = Session.objects.filter(AWAKE, node__in=lost)
    # A held session loses nothing by waiting for its node, until someone wants it.
    stranded = stranded.filter(~Q(state=State.PAUSED) | Q(node__revoked_at__isnull=False))
    _take_step(stranded.filter(tenant__deleted_at=None).values_list("pk", "node"), _leave_lost_node)
    for doomed in DoomedVault.objects.filter(node__in=lost):
        vaults.destroy_one_off(doomed.session_id)  # Without the session's row, no node may write to it.
        doomed.delete()


def _with_turn(session_id: UUID, step: Callable[[Session], None]) -> None:
    with turns.turn(session_id, 0) as taken:
        if not taken or lifecycle.shutting_down.is_set():
            return
        if session := Session.objects.filter(pk=session_id).first():
            try:
                with lifecycle.exclusively(session):
                    step(session)
            except SpaceError as error:
                if error.code in (placement.NO_ROOM, links.NODE_AWAY):
                    return _waiting.failed(session_id, 1)
                log.warning("Session %s could not be started again: %s", session_id, error.message)
                return _failing.failed(session_id, 2)
        _waiting.worked(session_id)
        _failing.worked(session_id)


def _leave_lost_node(session: Session) -> None:
    node = session.node
    if not leases.lapsed().filter(pk=node.pk).exists():
        return
    if session.state == State.PAUSED:
        return lifecycle.forget_if_lost(session)
    if not (node.revoked_at or session.must_move):
        # While it can't go on elsewhere it stays, and loses nothing if its node comes back.
        placement.choose(session, steady_only=True)
        _require_startable(session)
    if session.throwaway:
        return delete_session(session)
    wanted_pause = session.state == State.PAUSING and session.pause_reason not in ON_THE_WAY
    reason = session.pause_reason if wanted_pause else PauseReason.NODE_LOST
    with transaction.atomic():
        audit.record(session.tenant, "sandbox.lost", session, node=node.name, epoch=session.epoch)
        losses.record(session)
        lifecycle.change(session, state=State.PAUSED, pause_reason=reason, held=False)
        if wanted_pause or node.revoked_at or session.must_move:
            return None
        lifecycle.begin_resume(session)  # If the room has been taken meanwhile, this undoes it all.
    with _trying_again(session):
        lifecycle.finish_start(session)
    return None


def _require_startable(session: Session) -> None:
    keys.require(session.tenant)
    if not vaults.store_is_up():
        raise Unavailable("The store can't be reached.", code="store_error")


@contextmanager
def _trying_again(session: Session) -> Iterator[None]:
    """A start may fail for a passing reason. After a few, it is left for its owner to see."""
    reason = session.pause_reason
    try:
        yield
    finally:
        if session.pause_reason == PauseReason.START_FAILED:
            lately = session.events.filter(
                kind=EventKind.FAILED, created_at__gte=timezone.now() - _TRIES_WITHIN
            )
            if lately.count() < _MOST_TRIES:
                lifecycle.change(session, pause_reason=reason)


def _go_on(session: Session) -> None:
    if session.state != State.PAUSED or session.pause_reason not in ON_THE_WAY:
        return
    if session.must_move:
        lifecycle.change(session, pause_reason=PauseReason.ISOLATION)
        return
    _require_startable(session)
    with _trying_again(session):
        lifecycle.resume(session)


def should_leave(session: Session, status: Message) -> bool:
    """Of a running session: whether a drain wants it moved now."""
    node = session.node
    if node.draining_since is None or _unmovable.resting((session.pk, node.drain_forced)):
        return False
    if node.drain_forced:
        return True
    # These would lose their processes, or end soon by themselves.
    if not session.saves_memory or session.throwaway or session.one_off:
        return False
    return bool(not status.get("in_a_call") or timezone.now() - node.draining_since >= _QUIET_WAIT)


def leave(session: Session) -> None:
    """With its turn. It stays if no other node has room, or if it would lose processes unasked."""
    try:
        placement.choose(session)
        _require_startable(session)
    except Unavailable:
        return
    lifecycle.pause(session, PauseReason.MOVING)
    if session.held and session.node.drain_forced:
        evict(session)
    elif session.held:
        _unmovable.failed((session.pk, False), _UNMOVABLE_REST_SECONDS)
    _with_turn(session.pk, _go_on)


def evict(session: Session) -> None:
    """Of a held session, with its turn."""
    why = "Its node was drained by force, and its processes could not be saved. Its files are saved."
    lifecycle.let_go(session, why)
