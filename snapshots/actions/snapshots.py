"""Take, rename, delete and read."""

from datetime import datetime, timedelta
from typing import Any
from uuid import UUID

from django.db import transaction

from sandboxes import admission, events, lifecycle, orders, settling, stored_files, vaults
from sandboxes.models import Session, State
from sandboxes.orders import Saved
from sandboxes.stored_files import Download
from sandboxes.text import sentence
from snapshots.actions.collection import want_collection
from snapshots.buckets import Tally
from snapshots.models import Snapshot, Trigger
from space_runtime.store import Files
from tenants import audit
from tenants.errors import NotFound

MAX_AUTHORS = 50
_INSTANT = timedelta(microseconds=1)


def list_saved_state(
    session: Session, saved: Saved, trigger: str, name: str, parent: UUID | None, **_: Any
) -> None:
    """Runs inside the transaction in which the session takes on that state."""
    snapshot = session.snapshots.create(
        id=saved.id,
        parent=parent,
        name=name,
        trigger=trigger,
        manifest=saved.manifest,
        tree=saved.tree,
        has_memory=saved.has_memory,
        memory_error=saved.memory_error and sentence(saved.memory_error),
        saved_on=saved.saved_on or session.backend,
        stall_ms=saved.stall_ms,
        stored_bytes=saved.stored_bytes,
        authors=saved.authors,
        created_at=_taken_at(session, saved),
    )
    tally = Tally(session)
    tally.snapshot(snapshot)
    tally.save()


def _taken_at(session: Session, saved: Saved) -> datetime:
    """After the commands that caused it, and before those that began while it was being written."""
    authors = session.command_records.filter(command_id__in=saved.authors)
    ends = [end + _INSTANT for end in authors.values_list("ended_at", flat=True) if end]
    return max([saved.ordered_at, *ends])


def state_at_rest(session: Session) -> Saved:
    """A paused session's state, which costs nothing to list again."""
    assert session.manifest is not None and session.tree is not None
    return Saved(session.manifest, session.tree, session.has_memory, saved_on=session.saved_on)


def take_snapshot(
    session: Session, *, name: str = "", memory: bool = True, trigger: Trigger = Trigger.MANUAL
) -> Snapshot:
    """A paused session stays paused."""
    with lifecycle.exclusively(session):
        settling.settle_unless_paused(session)
        if session.state == State.PAUSED and session.manifest is None:
            lifecycle.resume(session)
        running = session.state == State.RUNNING
        if running and trigger == Trigger.MANUAL:
            admission.admit_snapshot(session)
        saved = orders.snapshot(session, memory=memory) if running else state_at_rest(session)
        with transaction.atomic():
            lifecycle.record_saved(session, saved, trigger, name)
            audit.record(session.tenant, "snapshot.taken", session, snapshot=saved.id, trigger=trigger)
            return session.snapshots.get(pk=saved.id)


def rename_snapshot(snapshot: Snapshot, name: str) -> None:
    """With a name it never expires."""
    with transaction.atomic():
        if not Snapshot.objects.filter(pk=snapshot.pk).update(name=name):
            raise NotFound("No such snapshot.")
        session = snapshot.session
        events.note_change(session)
        audit.record(session.tenant, "snapshot.renamed", session, snapshot=snapshot.pk, name=name)
    snapshot.name = name


def delete_snapshot(snapshot: Snapshot) -> None:
    """Its children take its parent. What a paused session resumes from is kept, though no longer listed."""
    session = snapshot.session
    with lifecycle.exclusively(session), transaction.atomic():
        row = session.snapshots.filter(pk=snapshot.pk).first()
        if row is None:
            return
        if session.head == row.pk:
            lifecycle.change(session, head=row.parent)
        audit.record(session.tenant, "snapshot.deleted", session, snapshot=row.pk, name=row.name)
        remove(session, [row])


def remove(session: Session, rows: list[Snapshot]) -> None:
    """With the session's turn, in a transaction. Children take the nearest ancestor that stays as their
    parent, and with it the changes of those between, and so their authors."""
    leaving, tally = {row.pk: row for row in rows}, Tally(session)
    children = list(Snapshot.objects.filter(parent__in=leaving).exclude(pk__in=leaving))
    # A fork's first snapshot goes on naming its origin.
    children = [child for child in children if child.session_id == session.pk]
    for child in children:
        tally.changed(child, -1)
        authors = list(child.authors)
        while child.parent and (parent := leaving.get(child.parent)):
            authors += parent.authors
            child.parent = parent.parent
        child.authors = list(dict.fromkeys(authors))[:MAX_AUTHORS]
    for row in rows:
        tally.snapshot(row, -1)
    Snapshot.objects.bulk_update(children, ["parent", "authors"])
    Snapshot.objects.filter(pk__in=[child.pk for child in children]).update(changed=None)
    Snapshot.objects.filter(pk__in=leaving).delete()
    tally.save()
    want_collection(session)


def read_file(snapshot: Snapshot, path: str) -> Download:
    session, path = snapshot.session, stored_files.absolute(path)
    audit.record_folded(session.tenant, "file.read", session, path=path, snapshot=snapshot.pk)
    return stored_files.read(files_of(snapshot), path)


def files_of(snapshot: Snapshot) -> Files:
    """For the functions of `sandboxes.stored_files`."""
    return vaults.files(snapshot.session, snapshot.tree)
