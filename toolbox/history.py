"""Tools for changes, snapshots, rewinds and forks."""

from typing import Any
from uuid import UUID

from rest_framework import serializers

from sandboxes.api.fields import Path
from sandboxes.models import Session
from snapshots.access import access_snapshot, snapshots_of
from snapshots.actions import branches, changes, snapshots
from snapshots.actions.changes import ChangePage, Comparison
from snapshots.api.serializers import ForkSerializer, NewSnapshotSerializer
from snapshots.comparing import review
from snapshots.models import Snapshot
from tenants.models import Member
from tenants.rights import Right
from toolbox.answers import MAX_TEXT
from toolbox.sessions import describe_session
from toolbox.tool import InSession, tool

_LISTED_CHANGES = 200
_LISTED_SNAPSHOTS = 50
_LISTED_PLACES, _LONGEST_PLACE = 15, 100
_UNCHANGED = "Nothing has changed."


class _Between(InSession):
    since = serializers.UUIDField(required=False, help_text="A snapshot. By default the session's creation.")
    until = serializers.UUIDField(required=False, help_text="A snapshot. By default now.")
    path = Path(required=False, help_text="Only this file or folder.")
    everything = serializers.BooleanField(
        default=False,
        help_text="Also dependencies, caches, .git and system files.",
    )


class _NewSnapshot(InSession, NewSnapshotSerializer):
    pass


class _Snapshots(InSession):
    named = serializers.BooleanField(default=False, help_text="Leave out those that have no name.")


class _Rewind(InSession):
    snapshot = serializers.UUIDField()


class _Fork(InSession, ForkSerializer):
    pass


def describe_changes(page: ChangePage) -> str:
    lines = [
        f"{each.change} {each.old_path + ' -> ' if each.old_path else ''}{each.path}" for each in page.changes
    ]
    return "\n".join(lines + (["[There are more. Ask for one folder's.]"] if page.more else []))


def _describe_snapshot(snapshot: Snapshot) -> str:
    holds = "memory and files" if snapshot.memory_loads else "files only"
    when = f"{snapshot.created_at:%Y-%m-%d %H:%M:%S} UTC"
    return f"{snapshot.pk} {when}, {holds}: {snapshot.name or snapshot.trigger}"


def _snapshot(member: Member, snapshot_id: UUID | None) -> Snapshot | None:
    return access_snapshot(member, snapshot_id, need=Right.READ) if snapshot_id else None


def _compare(
    member: Member, session: Session, since: UUID | None = None, until: UUID | None = None
) -> Comparison:
    return changes.compare(session, _snapshot(member, since), _snapshot(member, until))


def _left_out(comparison: Comparison, path: str | None, everything: bool) -> str:
    if everything or not (folded := review.list_folds(comparison, path=path)).folds:
        return ""
    # What is least often noise comes first, since the list may be cut.
    folds = sorted(folded.folds, key=lambda each: (each.kind != "system", each.kind != "version_control"))
    places = [
        f"{each.path[:_LONGEST_PLACE]!r} ({each.count:,}{'+' * each.partial})"
        for each in folds[:_LISTED_PLACES]
    ]
    more = " and more" if folded.more or len(folds) > _LISTED_PLACES else ""
    return f"\n[Left out: {', '.join(places)}{more}. Give one as `path`, or set `everything`.]"


@tool(_Between, Right.READ, "GET /changes")
def list_changes(
    member: Member, session: Session, everything: bool, path: str | None = None, **ends: UUID
) -> str:
    """List the files that were added, modified, deleted or renamed."""
    comparison = _compare(member, session, **ends)
    page = changes.list_changes(comparison, path=path, limit=_LISTED_CHANGES, fold=not everything)
    return (describe_changes(page) + _left_out(comparison, path, everything)).lstrip() or _UNCHANGED


@tool(_Between, Right.READ, "GET /diff")
def show_diff(
    member: Member, session: Session, everything: bool, path: str | None = None, **ends: UUID
) -> str:
    """Show what changed in the files, as a unified diff."""
    comparison = _compare(member, session, **ends)
    text = next(changes.patch(comparison, path=path, fold=not everything)).decode(errors="replace")
    left_out = _left_out(comparison, path, everything)
    if len(text) > (room := MAX_TEXT - len(left_out)):
        text = f"{text[: room - 100]}\n[It goes on. Ask for one file or folder with `path`.]"
    return (text + left_out).lstrip() or _UNCHANGED


@tool(_NewSnapshot, Right.WORK, "POST /snapshots")
def take_snapshot(member: Member, session: Session, **options: Any) -> str:
    """Save the session's files, variables and running processes, to rewind to or fork from later.
    Take one before a risky step."""
    return _describe_snapshot(snapshots.take_snapshot(session, **options))


@tool(_Snapshots, Right.SEE, "GET /snapshots")
def list_snapshots(member: Member, session: Session, named: bool) -> str:
    """List the latest snapshots, the automatic ones too, newest first."""
    found = snapshots_of(session, named=named or None)[:_LISTED_SNAPSHOTS]
    return "\n".join(map(_describe_snapshot, found)) or "There are none yet."


@tool(_Rewind, Right.WORK, "POST /rewind")
def rewind(member: Member, session: Session, snapshot: UUID) -> str:
    """Put the session's files, variables and processes back as they were at a snapshot. It can be undone.
    What was sent over the network stays sent."""
    rewound = branches.rewind(session, access_snapshot(member, snapshot, need=Right.READ))
    undo = f"Rewound. To undo this, rewind to {rewound.undo_snapshot.pk}."
    return f"{undo} {rewound.processes_lost or ''}".strip()


@tool(_Fork, Right.WORK, "POST /fork")
def fork(member: Member, session: Session, snapshot: UUID | None = None, **options: Any) -> str:
    """Copy the session, with its variables and running processes, to try several things side by side.
    Delete the copies that you no longer need."""
    forks = branches.fork(member, session, snapshot=_snapshot(member, snapshot), **options)
    return "\n".join(map(describe_session, forks))
