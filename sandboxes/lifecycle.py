"""The steps from one state to the next. Actions and the reconciler take the same steps.

Each step is called with the session's turn. It writes what is wanted, gives the node an order that is
safe to repeat, and writes the outcome. So `settling` can finish a step that was cut short anywhere.
"""

import logging
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from copy import copy
from typing import Any
from uuid import UUID

from django.db import transaction
from django.db.models import F, QuerySet
from django.dispatch import Signal
from django.utils import timezone

from sandboxes import admission, events, links, metering, narration, orders, signals
from sandboxes.failures import RETRY_SECONDS, deleted_meanwhile, explain
from sandboxes.fleet import leases, offers, placement
from sandboxes.models import EventKind, Node, PauseReason, Session, State
from sandboxes.orders import Saved
from space_runtime.wire import Message, WireError
from tenants import audit, keys
from tenants.coordination import scope, turns
from tenants.errors import Unavailable
from tenants.models import Member, Tenant
from tenants.prepared import prepared

log = logging.getLogger(__name__)

TURN_SECONDS = 600
_IMPOSED = (PauseReason.TIME_LIMIT, PauseReason.BUDGET, PauseReason.ISOLATION)

# Sent inside the transaction that records a saved state, with `session`, `saved`, `trigger`, `name` and
# `parent` (the id of a snapshot, or None).
state_saved = Signal()
# Sent with `session` and `journal`, once for each journal, before the state that came with it.
journal_arrived = Signal()

shutting_down = threading.Event()


@contextmanager
def exclusively(session: Session) -> Iterator[None]:
    """Wait for the session's turn and read its row again. Failures leave as errors for the caller."""
    with turns.turn(session.pk, TURN_SECONDS) as taken:
        if not taken:
            raise Unavailable("The session is still busy with another change.", retry_after=RETRY_SECONDS)
        _read_again(session)
        try:
            with scope.within(session.tenant_id):
                yield
        except WireError as error:
            raise explain(error, session) from None


@prepared
def _row(session_id: UUID) -> QuerySet[Session]:
    return Session.objects.filter(pk=session_id).select_related("tenant", "node")


def _read_again(session: Session) -> None:
    if (row := _row.first(session.pk)) is None:
        raise deleted_meanwhile()
    # Its columns, and in `_state` the rows that it has looked up.
    vars(session).update(vars(row), _prefetched_objects_cache={})


@transaction.atomic
def change(session: Session, **fields: Any) -> None:
    """Update the row only if it is still in the state that was read. Every way of waking passes here."""
    turns.require_unbroken()
    if session.state == State.PAUSED and fields.get("state") == State.STARTING:
        fields |= _admit(session, fields)
    if session.state == State.RUNNING and fields.keys() & {"state", "labels"}:
        metering.read_meter(session)
    if "state" in fields:
        fields["state_changed_at"] = timezone.now()
    if not Session.objects.filter(pk=session.pk, state=session.state, epoch=session.epoch).update(**fields):
        raise deleted_meanwhile()
    _with(session, fields)


def _admit(session: Session, fields: dict[str, Any]) -> dict[str, Any]:
    """Returns where a session that is waking goes."""
    admission.admit_waking(session)
    if fields["epoch"] == session.epoch:  # A held sandbox is thawed where it is.
        offers.require_allowed(session)
        return {}
    route: dict[str, Any] = {name: fields[name] for name in ("backend", "level") if name in fields}
    return placement.place(_with(copy(session), route))


def _with(session: Session, fields: dict[str, Any]) -> Session:
    for name, value in fields.items():
        setattr(session, name, value)
    return session


@transaction.atomic
def add(
    session: Session,
    member: Member | None,
    *,
    origin: Session | None = None,
    credentials: list[str] | None = None,
    egress: dict[str, Any] | None = None,
) -> None:
    """Save a new row, as starting. If it names a node, that one is preferred."""
    admission.admit_new(session)
    _with(session, placement.place(session))
    session.state, session.epoch = State.STARTING, 1
    session.save(force_insert=True)
    made = {"backend": session.backend, "env": session.env_names, "fork_of": origin and origin.pk}
    audit.record(session.tenant, "session.created", session, **made)
    wishes = {"credentials": credentials, "egress": egress}
    signals.session_added.send(Session, session=session, member=member, origin=origin, **wishes)


def audit_order(session: Session, order: str, **details: Any) -> None:
    audit.record(session.tenant, f"sandbox.{order}_ordered", session, epoch=session.epoch, **details)


def refuse_during_shutdown() -> None:
    if shutting_down.is_set():
        raise Unavailable("The server is stopping.", code="shutting_down", retry_after=RETRY_SECONDS)


@transaction.atomic
def record_saved(session: Session, saved: Saved, trigger: str, name: str = "") -> None:
    memory = {"has_memory": saved.has_memory, "saved_on": saved.saved_on or session.backend}
    change(session, manifest=saved.manifest, tree=saved.tree, **memory)
    record_journal(session, saved.journal, saved.stored_bytes)
    state_saved.send(Session, session=session, saved=saved, trigger=trigger, name=name, parent=session.head)
    change(session, head=saved.id)


@transaction.atomic
def record_branch(session: Session, saved: Saved, trigger: str, name: str, parent: UUID | None) -> None:
    """Lists a state that the session doesn't take on."""
    record_journal(session, None, saved.stored_bytes)
    state_saved.send(Session, session=session, saved=saved, trigger=trigger, name=name, parent=parent)


@transaction.atomic
def record_journal(session: Session, journal: Message | None, stored_bytes: int) -> None:
    """The cursor moves with the rows, and the node tells only what came after it, so nothing counts twice."""
    if stored_bytes:
        Tenant.objects.filter(pk=session.tenant_id).update(stored_bytes=F("stored_bytes") + stored_bytes)
    if journal is None or journal["cursor"] == session.journal_cursor:
        return
    change(session, journal_cursor=journal["cursor"], journal_at=timezone.now())
    try:
        with transaction.atomic():
            journal_arrived.send(Session, session=session, journal=journal)
    except Exception:
        # It tells what a sandbox said. Whatever is in it must never keep that sandbox from being saved.
        log.exception("A journal of session %s was dropped.", session.pk)


def resume(session: Session) -> None:
    """From paused. The same epoch thaws a held sandbox; a higher one replaces whatever the node has."""
    refuse_during_shutdown()
    keys.require(session.tenant)
    forget_if_lost(session)
    placement.wait_for_a_node(session)
    begin_resume(session)
    finish_start(session)


@transaction.atomic
def begin_resume(session: Session) -> None:
    earlier, was_started = session.node_id, bool(session.epoch)
    change(session, state=State.STARTING, epoch=session.epoch + (0 if session.held else 1))
    if was_started:
        where = "" if session.node_id == earlier else f" on node “{session.node}”"
        events.record(session, EventKind.RESUMED, f"It was resumed{where}.")


def switch(session: Session, route: offers.Route) -> None:
    """From paused, to another backend. If it doesn't start there, it is paused on the one that it had."""
    node_id, epoch, held = session.node_id, session.epoch, session.held
    origin = session.moving_from or {
        "backend": session.backend,
        "level": session.level,
        "node_id": str(node_id),
    }
    there = {"backend": route.backend, "level": route.level, "moving_from": origin}
    with transaction.atomic():
        change(session, state=State.STARTING, epoch=epoch + 1, held=False, **there)
        events.record(session, EventKind.RESUMED, f"It was resumed on the {route.backend} backend.")
        if held:
            narration.ended_by_a_move(session)
    if held:
        audit_order(session, "release")
        with suppress(WireError):  # The higher epoch ends it too, and so does the reconciler.
            orders.release(node_id, session.pk, epoch)
    finish_start(session)


def _record_arrival(session: Session, lost: str | None) -> None:
    origin, backend = session.moving_from, session.backend
    assert origin is not None
    change(session, moving_from=None)
    details = {"from": origin["backend"], "to": backend, "level": session.level}
    audit.record(session.tenant, "session.moved", session, **details)
    narration.moved(session, details)
    if lost and session.has_memory and not session.wakes_with_memory:
        narration.ended_by_a_move(session)


def finish_start(session: Session) -> str | None:
    """Returns why processes did not come back, if they didn't."""
    audit_order(session, "start")
    try:
        placement.require_level(session)
        started = orders.start(session)
    except WireError as error:
        if error.code != links.NODE_AWAY:
            _record_failed_start(session, error)
        raise
    # Where no memory can come back, whoever chose that state has already said what it costs.
    unforeseen = session.wakes_with_memory or session.held
    with transaction.atomic():
        change(session, state=State.RUNNING, pause_reason=None, held=False, started_warm=started.warm)
        if session.moving_from:
            _record_arrival(session, started.processes_lost)
        if started.processes_lost and unforeseen:
            events.record(session, EventKind.PROCESSES_LOST, started.processes_lost)
    signals.session_started.send(Session, session=session)
    return started.processes_lost


def _record_failed_start(session: Session, error: WireError) -> None:
    if error.code == "unknown_session" and take_receipt(session):
        return
    status = orders.status(session)
    # An earlier attempt got it running, so the node has files that must be saved before any release.
    has_run = status is not None and status["epoch"] == session.epoch and not session.held
    with transaction.atomic():
        if has_run:
            change(session, state=State.RUNNING, pause_reason=None)
            if session.moving_from:
                _record_arrival(session, error.message)
        elif session.moving_from:
            return _turn_back(session, error)
        else:
            change(session, state=State.PAUSED, pause_reason=PauseReason.START_FAILED)
        events.record(session, EventKind.FAILED, f"It could not be started. {error.message}")
    return None


def _turn_back(session: Session, error: WireError) -> None:
    """It keeps the reason of its pause, so one that was paused only for the move goes on by itself."""
    origin, tried = session.moving_from, session.backend
    assert origin is not None
    node = Node.objects.get(pk=origin["node_id"])
    where = {"backend": origin["backend"], "level": origin["level"], "node": node}
    change(session, state=State.PAUSED, moving_from=None, **where)
    audit.record(session.tenant, "session.move_failed", session, to=tried)
    events.record(session, EventKind.FAILED, narration.stayed(session, tried, error.message))


def freeze(
    session: Session, *, if_idle_for: int | None = None, memory: bool = True
) -> tuple[Saved, Message | None]:
    """From pausing or rewinding: save the sandbox and leave it frozen. If that fails it runs on."""
    audit_order(session, "pause", reason=session.pause_reason or "rewind")
    try:
        saved = orders.pause(session, if_idle_for=if_idle_for, memory=memory)
    except WireError as error:
        if error.code != links.NODE_AWAY:
            change(session, state=State.RUNNING, pause_reason=None)
        raise
    status = orders.status(session)
    if status:
        events.record_notices(session, status)
    return saved, status


def pause(session: Session, reason: PauseReason, *, memory: bool = True) -> None:
    """From running. A pause for idleness does nothing if the session has been used meanwhile."""
    change(session, state=State.PAUSING, pause_reason=reason)
    finish_pause(session, memory=memory)


def finish_pause(session: Session, *, memory: bool = True) -> None:
    reason = PauseReason(session.pause_reason or PauseReason.REQUESTED)
    try:
        saved, status = freeze(
            session, if_idle_for=session.idle_timeout if reason == PauseReason.IDLE else None, memory=memory
        )
    except WireError as error:
        if error.code == "busy":
            return
        if error.code == "unknown_session":
            return give_up(session)
        raise
    died = status is None or status["state"] == "stopped"
    # Only its own guest keeps such a sandbox frozen, which is not enough where a rule says that it must stop.
    unheld = reason in _IMPOSED and not session.saves_memory and not session.diff_from_outside
    with transaction.atomic():
        record_saved(session, saved, "pause")
        change(session, state=State.PAUSED, held=memory and not unheld and not saved.has_memory and not died)
        if died and (narration.took_its_files(status) or not saved.has_memory):
            narration.died(session, status, saved)
        else:
            narration.paused(session, reason, saved)
        if (unheld or not memory) and not died:
            why = "Only its files were to be saved, so its processes were ended."
            events.record(session, EventKind.PROCESSES_LOST, why, snapshot=saved.id)
    if not session.held:
        release(session)


def let_go(session: Session, why: str) -> None:
    """From paused and held: give up the processes. Its files were saved by the pause."""
    with transaction.atomic():
        change(session, held=False)
        events.record(session, EventKind.PROCESSES_LOST, why)
    release(session)


def forget_if_lost(session: Session) -> None:
    """Gives up the processes of a held session if its node is lost. The pause saved its files."""
    if session.state == State.PAUSED and session.held and leases.lapsed().filter(pk=session.node_id).exists():
        with transaction.atomic():
            change(session, held=False)
            why = (
                f"Node “{session.node}” was lost, with the processes that waited there. Its files are saved."
            )
            events.record(session, EventKind.PROCESSES_LOST, why)


def release(session: Session) -> None:
    audit_order(session, "release")
    # All is saved and recorded, so the step has succeeded. The reconciler repeats a failed release.
    with suppress(WireError):
        orders.release(session.node_id, session.pk, session.epoch)


def take_receipt(session: Session) -> bool:
    """Records the pause that its node made by itself, if it made one."""
    if (saved := orders.receipt(session)) is None:
        return False
    with transaction.atomic():
        record_saved(session, saved, "pause")
        change(session, state=State.PAUSED, pause_reason=PauseReason.KEY, held=False)
        narration.paused(session, PauseReason.KEY, saved)
        if not saved.has_memory:
            why = "Its processes could not be saved with it. Its files are saved."
            events.record(session, EventKind.PROCESSES_LOST, why, snapshot=saved.id)
    release(session)
    return True


def give_up(session: Session) -> None:
    """Its node no longer holds it."""
    if not take_receipt(session):
        _record_loss(session)


@transaction.atomic
def _record_loss(session: Session) -> None:
    change(session, state=State.PAUSED, pause_reason=PauseReason.STOPPED, held=False)
    narration.vanished(session)
