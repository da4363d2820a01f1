"""Rewind and fork. History is a tree, and neither overwrites any of it."""

from dataclasses import dataclass
from functools import partial

from django.db import transaction

from sandboxes import admission, events, lifecycle, settling
from sandboxes.actions.sessions import delete_session
from sandboxes.failures import deleted_meanwhile, foreign_memory, interrupted
from sandboxes.fleet import offers, placement
from sandboxes.models import EventKind, Session, State
from sandboxes.orders import Saved
from sandboxes.text import sentence
from sandboxes.threads import several
from snapshots.actions.snapshots import state_at_rest, take_snapshot
from snapshots.models import Snapshot, Trigger
from space_runtime.wire import WireError
from tenants import audit
from tenants.errors import Conflict, Invalid, SpaceError, Unavailable
from tenants.models import MAX_NAME_LENGTH, Member

MAX_FORKS = 20
_STARTS_AT_ONCE = 4
_UNREADABLE = "store_error"


@dataclass(frozen=True)
class Rewound:
    undo_snapshot: Snapshot
    # Why the snapshot's processes did not come back, if they didn't.
    processes_lost: str | None
    # Why the undo snapshot lacks the processes that the rewind ended, if it does.
    undo_processes_lost: str | None


def own_snapshot(session: Session, snapshot: Snapshot) -> Snapshot:
    """The snapshot as it is now. The one that a fork came from stands for the fork's copy of it."""
    if snapshot.session_id == session.pk:
        if found := session.snapshots.filter(pk=snapshot.pk).first():
            return found
        raise interrupted("The snapshot was deleted.")
    if found := session.snapshots.filter(parent=snapshot.pk, manifest=snapshot.manifest).first():
        return found
    raise Invalid("snapshot: That snapshot belongs to another session.", field="snapshot")


def _no_processes(snapshot: Snapshot) -> str | None:
    """Why none can come back from it, if that is known beforehand."""
    if snapshot.memory_loads:
        return None
    if snapshot.has_memory:
        return foreign_memory("snapshot", snapshot.saved_on, snapshot.session.backend)
    return f"The snapshot holds only files, so no process came back. {snapshot.memory_error or ''}".strip()


def _not_undoable(undo: Snapshot) -> str:
    said = (
        "The processes that ran before the rewind could not be saved, so undoing it brings back only files."
    )
    return f"{said} {undo.memory_error or ''}".strip()


def rewind(session: Session, snapshot: Snapshot) -> Rewound:
    """Leaves the session running, even if it was paused."""
    with lifecycle.exclusively(session):
        target = own_snapshot(session, snapshot)
        lifecycle.refuse_during_shutdown()
        offers.require_allowed(session)
        lifecycle.forget_if_lost(session)
        placement.wait_for_a_node(session)
        settling.settle_unless_paused(session)
        had_processes = session.state == State.RUNNING or session.held
        if session.state == State.RUNNING:
            lifecycle.change(session, state=State.REWINDING)
            left, _ = lifecycle.freeze(session)
        else:
            left = state_at_rest(session)
        with transaction.atomic():
            lifecycle.record_saved(session, left, Trigger.REWIND)
            undo = session.snapshots.get(pk=left.id)
            dropped = _not_undoable(undo) if had_processes and not undo.has_memory else None
            if dropped:
                events.record(session, EventKind.PROCESSES_LOST, dropped, snapshot=undo.pk)
            audit.record(session.tenant, "session.rewound", session, to=target.pk, undo=undo.pk)
            where = f"“{target}”" if target.name else "an earlier moment"
            _aim_at(session, target, f"It was rewound to {where}.", undo)
            if foreseen := _no_processes(target):
                events.record(session, EventKind.PROCESSES_LOST, foreseen, snapshot=target.pk)
        try:
            lost = lifecycle.finish_start(session)
        except WireError as error:
            if error.code != _UNREADABLE:
                raise
            _return_to(session, undo)
            message = f"The snapshot can't be read, so the session went back to where it was. {error.message}"
            raise WireError(_UNREADABLE, message) from None
    return Rewound(undo, foreseen or (lost and sentence(lost)), dropped)


def _return_to(session: Session, undo: Snapshot) -> None:
    """The stored data of a rewind's target is damaged, so the session goes on from where it was."""
    message = "Its rewind failed, so it went back to where it was."
    try:
        with transaction.atomic():
            _aim_at(session, undo, message, undo)
    except (*admission.REFUSALS, Unavailable, Conflict):
        # It may no longer run. It stays paused, but not at a state that can't be read.
        with transaction.atomic():
            _aim_at(session, undo, message, undo, State.PAUSED)
    else:
        lifecycle.finish_start(session)


def _aim_at(
    session: Session, target: Snapshot, message: str, undo: Snapshot, state: State = State.STARTING
) -> None:
    saved = {name: getattr(target, name) for name in ("manifest", "tree", "has_memory", "saved_on")}
    lifecycle.change(session, state=state, epoch=session.epoch + 1, held=False, head=target.pk, **saved)
    leap = {"from": str(undo.pk), "to": str(target.pk), "to_at": target.created_at.isoformat()}
    events.record(session, EventKind.REWOUND, message, snapshot=target.pk, details=leap)


def fork(
    member: Member, session: Session, snapshot: Snapshot | None = None, *, count: int = 1, name: str = ""
) -> list[Session]:
    """From a snapshot, or from now. A fork that can't start is left paused, with an event that says why,
    unless the snapshot itself can't be read."""
    if session.one_off:
        raise Conflict("A one-off session can't be forked: its data must end with it.", code="one_off")
    if not 1 <= count <= MAX_FORKS:
        raise Invalid(f"count: Give a whole number from 1 to {MAX_FORKS}.", field="count")
    with lifecycle.exclusively(session):
        lifecycle.refuse_during_shutdown()
        offers.require_allowed(session)
        placement.wait_for_a_node(session)
        admission.admit_new(session, count)  # Before a snapshot is taken in vain.
        origin = own_snapshot(session, snapshot) if snapshot else take_snapshot(session, trigger=Trigger.FORK)
        with transaction.atomic():
            if not Snapshot.objects.filter(pk=origin.pk).exists():
                raise deleted_meanwhile()
            admission.admit_new(session, count)
            forks = [_branch(member, session, origin, each) for each in _names(session, name, count)]
    failures = several([partial(_start, each) for each in forks], _STARTS_AT_ONCE)
    if unreadable := next((each for each in failures if each and each.code == _UNREADABLE), None):
        for each in forks:
            delete_session(each)
        raise unreadable
    _record_forks(session, origin, forks)
    return forks


def _record_forks(session: Session, origin: Snapshot, forks: list[Session]) -> None:
    names = ", ".join(f"“{each}”" for each in forks)
    details = {"sessions": [{"id": str(each.pk), "name": each.name} for each in forks]}
    events.record(
        session, EventKind.FORKED, f"It was forked into {names}.", snapshot=origin.pk, details=details
    )


def _names(session: Session, name: str, count: int) -> list[str]:
    if name and count == 1:
        return [name]
    stem, first = (name, 1) if name else (f"{session.name}-fork", session.forks.count() + 1)
    endings = [f"-{number}" for number in range(first, first + count)]
    return [stem[: MAX_NAME_LENGTH - len(ending)] + ending for ending in endings]


def _branch(member: Member, session: Session, origin: Snapshot, name: str) -> Session:
    """It gets a snapshot of its own, so nothing that it needs goes with its parent."""
    inherited = ("tenant", "node", "backend", "template", "template_address", "sealed_env", "env_names")
    chosen = ("template_digest", "labels", "limits", "idle_timeout", "snapshot_interval", "record_terminals")
    branch = Session(
        **{field: getattr(session, field) for field in (*inherited, *chosen)},
        level=session.level,
        own_rules_only=session.own_rules_only,
        node_labels=session.node_labels,
        created_by=member,
        name=name,
        first_tree=origin.tree,
        head=origin.pk,
        parent=origin.pk,
        parent_session=session,
    )
    lifecycle.add(branch, member, origin=session)
    first = Saved(origin.manifest, origin.tree, origin.has_memory, origin.memory_error, origin.saved_on)
    lifecycle.record_saved(branch, first, Trigger.FORK)
    events.record(branch, EventKind.CREATED, f"It was forked from “{session}”.", snapshot=first.id)
    if why := _no_processes(origin):
        events.record(branch, EventKind.PROCESSES_LOST, why, snapshot=first.id)
    return branch


def _start(branch: Session) -> SpaceError | None:
    try:
        with lifecycle.exclusively(branch):
            if branch.state == State.STARTING:
                lifecycle.finish_start(branch)
    except SpaceError as error:
        return error
    return None
