"""Bringing back one file or folder, and leaving all else as it is."""

import shlex
from collections.abc import AsyncIterator, Iterator
from dataclasses import dataclass, field
from itertools import islice

from sandboxes import autosave, lifecycle, replies, vaults
from sandboxes.actions.sessions import resume_session
from sandboxes.models import Session
from sandboxes.stored_files import absolute
from sandboxes.text import shown
from sandboxes.threads import in_thread
from sandboxes.uploads import upload
from snapshots.actions import changes
from snapshots.actions.snapshots import files_of, take_snapshot
from snapshots.models import Snapshot, Trigger
from space_runtime.store import Files, restoring
from space_runtime.store.restoring import Step
from tenants import audit
from tenants.errors import Conflict, Invalid, SpaceError, TooLarge

MAX_STEPS = 500_000
PREVIEWED_STEPS = 10_000
SHOWN_STEPS = 100

# The guest says nothing while it puts the files in place.
_PLACING_SECONDS = 1800
_IN_MEMORY = ("tmp", "run", "dev", "proc", "sys", ".space")


@dataclass
class Plan:
    """What a restore will do, or did. With `partial` there is more than was counted."""

    path: str
    created: int = 0
    replaced: int = 0
    deleted: int = 0
    bytes: int = 0
    partial: bool = False
    steps: list[Step] = field(default_factory=list)
    undo_snapshot: Snapshot | None = None

    @property
    def total(self) -> int:
        return self.created + self.replaced + self.deleted

    def count(self, step: Step) -> None:
        self.created += step.action == "create"
        self.replaced += step.action in ("replace", "attributes")
        self.deleted += step.action == "delete"
        self.bytes += step.bytes
        if len(self.steps) < SHOWN_STEPS:
            self.steps.append(step)


def stored_path(path: str, *states: Files) -> str:
    """The real path, if it is one that snapshots hold."""
    with vaults.reading():
        real = restoring.real_path(absolute(path), *states)
    if (top := real.split("/")[1]) in _IN_MEMORY:
        raise Invalid(f"path: /{top} is in a sandbox's memory, not in a snapshot's files.", field="path")
    return real


def preview(session: Session, snapshot: Snapshot, path: str) -> Plan:
    """Changes nothing and wakes nothing."""
    comparison = changes.compare(session, _source(session, snapshot))
    plan = Plan(stored_path(path, comparison.old, comparison.new))
    with vaults.reading():
        steps = _steps(comparison.new, comparison.old, plan.path)
        for step in islice(steps, PREVIEWED_STEPS):
            plan.count(step)
        plan.partial = next(steps, None) is not None
    return plan


def restore(session: Session, snapshot: Snapshot, path: str) -> Plan:
    """Wakes the session. To undo it, restore the same path from the result's `undo_snapshot`."""
    then = files_of(_source(session, snapshot))
    stored_path(path, then)
    # With the turn, no snapshot or pause sees the work half done.
    with lifecycle.exclusively(session):
        resume_session(session)
        undo = take_snapshot(session, memory=False, trigger=Trigger.RESTORE)
        now = files_of(undo)
        plan = Plan(stored_path(path, then, now), undo_snapshot=undo)
        with vaults.reading():
            differs = next(_steps(now, then, plan.path), None) is not None
        audit.record(session.tenant, "file.restored", session, path=plan.path, snapshot=snapshot.pk)
        if differs:
            source = f"“{snapshot}”" if snapshot.name else f"{snapshot.created_at:%Y-%m-%d %H:%M:%S} UTC"
            title = f"restore {shlex.quote(shown(plan.path))} from {source}"
            args = {"path": plan.path, "format": "restore", "title": title}
            body = _in_threads(restoring.encode(_counted(_steps(now, then, plan.path), plan)))
            try:
                upload(session, "archive.write", args, body, replies.unpacked, _PLACING_SECONDS)
            except SpaceError as error:
                # The store's failures come while the files are on their way; the guest's may come later.
                whole = error.code in ("store_error", "too_large")
                outcome = (
                    "Nothing was changed." if whole else f"Snapshot {undo.pk} has the files as they were."
                )
                raise SpaceError(f"{error.message} {outcome}", code=error.code, status=error.status) from None
            autosave.catch_up(session)
    return plan


def _steps(now: Files, then: Files, path: str) -> Iterator[Step]:
    steps = restoring.steps(now, then, path)
    return (step for step in steps if step.path.split("/", 2)[1] not in _IN_MEMORY)


def _source(session: Session, snapshot: Snapshot) -> Snapshot:
    if snapshot.session.one_off and snapshot.session_id != session.pk:
        raise Conflict("That snapshot is a one-off session's, whose data must end with it.", code="one_off")
    return snapshot


def _counted(steps: Iterator[Step], plan: Plan) -> Iterator[Step]:
    for step in steps:
        plan.count(step)
        if plan.total > MAX_STEPS:
            raise TooLarge(f"Over {MAX_STEPS:,} files differ. Restore it in parts, or rewind.")
        yield step


async def _in_threads(pieces: Iterator[bytes]) -> AsyncIterator[bytes]:
    """The store is read off the server's loop, and no faster than the guest takes it."""

    def following() -> bytes | None:
        with vaults.reading():
            return next(pieces, None)

    while (piece := await in_thread(following)) is not None:
        yield piece
