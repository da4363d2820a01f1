"""The steps from one state to the next. Actions and the reconciler take the same steps.

Each step is called with the session's turn. It writes what is wanted, gives the node an order that is
safe to repeat, and writes the outcome. So `settle` can finish a step that was cut short anywhere.
"""

import logging
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any
from uuid import UUID

from django.db import transaction
from django.db.models import F
from django.dispatch import Signal
from django.utils import timezone

from sandboxes import admission, events, links, metering, orders, signals
from sandboxes.failures import RETRY_SECONDS, deleted_meanwhile, explain
from sandboxes.fleet import leases, placement
from sandboxes.models import EventKind, PauseReason, Session, State
from sandboxes.orders import Saved
from space_runtime.wire import Message, WireError
from tenants import audit, keys
from tenants.coordination import scope, turns
from tenants.errors import Unavailable
from tenants.models import Member, Tenant

log = logging.getLogger(__name__)

TURN_SECONDS = 600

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
        try:
            session.refresh_from_db(from_queryset=Session.objects.select_related("tenant", "node"))
        except Session.DoesNotExist:
            raise deleted_meanwhile() from None
        try:
            with scope.within(session.tenant_id):
                yield
        except WireError as error:
            raise explain(error, session) from None


@transaction.atomic
def change(session: Session, **fields: Any) -> None:
    """Update the row only if it is still in the state that was read. Every way of waking passes here."""
    turns.require_unbroken()
    if session.state == State.PAUSED and fields.get("state") == State.STARTING:
        admission.admit_waking(session)
        if fields["epoch"] != session.epoch:  # Otherwise a held sandbox is thawed where it is.
            fields["node"] = placement.choose(session)
    if session.state == State.RUNNING and fields.keys() & {"state", "labels"}:
        metering.read_meter(session)
    if "state" in fields:
        fields["state_changed_at"] = timezone.now()
    if not Session.objects.filter(pk=session.pk, state=session.state, epoch=session.epoch).update(**fields):
        raise deleted_meanwhile()
    for name, value in fields.items():
        setattr(session, name, value)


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
    session.node = placement.choose(session)
    session.state, session.epoch = State.STARTING, 1
    session.save(force_insert=True)
    made = {"backend": session.backend, "env": session.env_names, "fork_of": origin and origin.pk}
    audit.record(session.tenant, "session.created", session, **made)
    wishes = {"credentials": credentials, "egress": egress}
    signals.session_added.send(Session, session=session, member=member, origin=origin, **wishes)


def _audit_order(session: Session, order: str, **details: Any) -> None:
    audit.record(session.tenant, f"sandbox.{order}_ordered", session, epoch=session.epoch, **details)


def refuse_during_shutdown() -> None:
    if shutting_down.is_set():
        raise Unavailable("The server is stopping.", code="shutting_down", retry_after=RETRY_SECONDS)


@transaction.atomic
def record_saved(session: Session, saved: Saved, trigger: str, name: str = "") -> None:
    change(session, manifest=saved.manifest, tree=saved.tree, has_memory=saved.has_memory)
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


def finish_start(session: Session) -> str | None:
    """Returns why processes did not come back, if they didn't."""
    _audit_order(session, "start")
    try:
        lost = orders.start(session)
    except WireError as error:
        if error.code != links.NODE_AWAY:
            _record_failed_start(session, error)
        raise
    # Where no memory was saved, whoever chose that state has already said what it costs.
    unforeseen = session.has_memory or session.held
    with transaction.atomic():
        change(session, state=State.RUNNING, pause_reason=None, held=False)
        if lost and unforeseen:
            events.record(session, EventKind.PROCESSES_LOST, lost)
    return lost


def _record_failed_start(session: Session, error: WireError) -> None:
    if error.code == "unknown_session" and take_receipt(session):
        return
    status = orders.status(session)
    # An earlier attempt got it running, so the node has files that must be saved before any release.
    has_run = status is not None and status["epoch"] == session.epoch and not session.held
    with transaction.atomic():
        if has_run:
            change(session, state=State.RUNNING, pause_reason=None)
        else:
            change(session, state=State.PAUSED, pause_reason=PauseReason.START_FAILED)
        events.record(session, EventKind.FAILED, f"It could not be started. {error.message}")


def freeze(
    session: Session, *, if_idle_for: int | None = None, memory: bool = True
) -> tuple[Saved, Message | None]:
    """From pausing or rewinding: save the sandbox and leave it frozen. If that fails it runs on."""
    _audit_order(session, "pause", reason=session.pause_reason or "rewind")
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
    _finish_pause(session, memory=memory)


def _finish_pause(session: Session, *, memory: bool = True) -> None:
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
    with transaction.atomic():
        record_saved(session, saved, "pause")
        change(session, state=State.PAUSED, held=memory and not saved.has_memory and not died)
        if died and not saved.has_memory:
            events.record(session, EventKind.PROCESSES_LOST, _death(status), snapshot=saved.id)
        else:
            _record_pause(session, reason, saved)
        if not memory and not died:
            why = "Only its files were to be saved, so its processes were ended."
            events.record(session, EventKind.PROCESSES_LOST, why, snapshot=saved.id)
    if not session.held:
        _release(session)


def _record_pause(session: Session, reason: PauseReason, saved: Saved) -> None:
    message = str(reason.label)
    if session.held and reason not in (PauseReason.SHUTDOWN, PauseReason.MOVING):
        message += " Its files are saved. Its processes wait frozen, and are lost if the server stops."
    if saved.memory_error:
        message += f" {saved.memory_error}"
    if reason == PauseReason.TIME_LIMIT:
        events.record(session, EventKind.LIMIT, message, limit="time", snapshot=saved.id)
    elif reason == PauseReason.BUDGET:
        events.record(session, EventKind.LIMIT, message, limit="budget", snapshot=saved.id)
    else:
        kind = EventKind.IDLE_PAUSE if reason == PauseReason.IDLE else EventKind.PAUSED
        events.record(session, kind, message, snapshot=saved.id)


def _death(status: Message | None) -> str:
    why = (status or {}).get("reason") or ""
    return f"Its sandbox stopped, so its processes were lost. Its files are saved. {why}".strip()


def let_go(session: Session, why: str) -> None:
    """From paused and held: give up the processes. Its files were saved by the pause."""
    with transaction.atomic():
        change(session, held=False)
        events.record(session, EventKind.PROCESSES_LOST, why)
    _release(session)


def forget_if_lost(session: Session) -> None:
    """Gives up the processes of a held session if its node is lost. The pause saved its files."""
    if session.state == State.PAUSED and session.held and leases.lapsed().filter(pk=session.node_id).exists():
        with transaction.atomic():
            change(session, held=False)
            why = (
                f"Node “{session.node}” was lost, with the processes that waited there. Its files are saved."
            )
            events.record(session, EventKind.PROCESSES_LOST, why)


def _release(session: Session) -> None:
    _audit_order(session, "release")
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
        _record_pause(session, PauseReason.KEY, saved)
        if not saved.has_memory:
            why = "Its processes could not be saved with it. Its files are saved."
            events.record(session, EventKind.PROCESSES_LOST, why, snapshot=saved.id)
    _release(session)
    return True


def give_up(session: Session) -> None:
    """Its node no longer holds it."""
    if not take_receipt(session):
        _record_loss(session)


@transaction.atomic
def _record_loss(session: Session) -> None:
    change(session, state=State.PAUSED, pause_reason=PauseReason.STOPPED, held=False)
    since = "its last snapshot" if session.manifest else "its template"
    message = f"Its node no longer has its sandbox, so it will go on from {since}. Later work is lost."
    events.record(session, EventKind.FILES_LOST, message, snapshot=session.head)


def settle(session: Session) -> Message | None:
    """Bring the row and the node to agree, as running or as paused.

    Returns the node's status if the session is running and nothing had to be repaired. The status is
    fetched with the turn, so it is never older than the row.
    """
    if session.state == State.STARTING:
        finish_start(session)
        return None
    if session.state == State.PAUSING:
        _finish_pause(session)
        return None
    if session.state == State.REWINDING:
        # Nothing was replaced yet and the caller was not told of success, so the session goes on as it was.
        change(session, state=State.RUNNING)
    status = orders.status(session)
    if status:
        events.record_notices(session, status)
        if status["epoch"] > session.epoch:
            change(session, epoch=status["epoch"])  # The database came back from a backup.
    if agree(session, status):
        return status if session.state == State.RUNNING else None
    if session.state == State.RUNNING:
        _repair_running(session, status)
    elif not session.held:
        _release(session)
    elif status is None or status["state"] == "stopped":
        let_go(session, _death(status))
    else:
        pause(session, PauseReason.REQUESTED)
    return None


def agree(session: Session, status: Message | None) -> bool:
    found = status["state"] if status else None
    if session.state == State.PAUSED:
        return found == ("frozen" if session.held else None)
    return session.state == State.RUNNING and found == "running"


def _repair_running(session: Session, status: Message | None) -> None:
    if status is None:
        give_up(session)
    elif status["state"] == "stopped":
        pause(session, PauseReason.STOPPED)
    # The row stays as it is: if this fails, the node still has the only copy of the newest files.
    else:
        _audit_order(session, "start", reason="repair")
        if lost := orders.start(session):
            events.record(session, EventKind.PROCESSES_LOST, lost)


def settle_unless_paused(session: Session) -> None:
    """A paused session is wholly in the store, so work on it needs no node."""
    if session.state != State.PAUSED:
        settle(session)
