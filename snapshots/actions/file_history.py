"""The snapshots at which one file or folder changed. It is all read from the store, so nothing wakes."""

import time
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime, timedelta
from itertools import islice, pairwise
from typing import NamedTuple
from uuid import UUID

from django.utils import timezone

from sandboxes import autosave, vaults
from sandboxes.models import Session
from snapshots.actions.restoring import stored_path
from snapshots.models import CommandRecord, Snapshot
from space_runtime import store
from space_runtime.store import Change, FileInfo, Files
from space_runtime.store.files import Node
from tenants.errors import Invalid

# A page ends at whichever of these comes first, so it may be short, or empty, and still have a next.
MAX_VERSIONS = 50
SEARCHED_SNAPSHOTS = 2000
SEARCH_SECONDS = 2

SHOWN_CHANGES = 20


@dataclass(frozen=True)
class Version:
    snapshot: Snapshot
    # What it is compared with; None for the session's creation.
    previous: UUID | None
    change: str
    entry: FileInfo | None
    changes: list[Change]
    more_changes: bool
    commands: list[CommandRecord]
    # Snapshots before it may have expired, so the change may be older than it and its commands.
    after_gap: bool


@dataclass(frozen=True)
class History:
    path: str
    versions: list[Version]
    # The snapshot to go on from, and the time that the search has come back to.
    next: UUID | None = None
    searched_until: datetime | None = None


class _Point(NamedTuple):
    id: UUID | None
    parent: UUID | None
    tree: str | None
    created_at: datetime


class _State(NamedTuple):
    point: _Point
    files: Files
    node: Node | None


def file_history(session: Session, path: str, *, start: UUID | None = None, limit: int = 20) -> History:
    """Newest first, along the line that led to the present. What a rewind undid is not on it."""
    if start is None:
        autosave.catch_up(session)
        session.refresh_from_db(fields=["head", "tree"])
    newest = vaults.files(session, session.tree)
    path = stored_path(path, newest)
    wanted = start or session.head
    first = session.snapshots.filter(pk=wanted).first() if wanted else None
    if first is None and start:
        raise Invalid("cursor: That part of the history has been deleted. Start again.", field="cursor")
    if first is None:
        return History(path, [])

    def states() -> Iterator[_State]:
        files, node, tree = newest, newest.node_at(path), session.tree
        for point in _line(session, first):
            if point.tree != tree:
                # The same vaults throughout, so that pages which snapshots share are read once.
                files = Files(
                    newest.vault, tree := point.tree, newest.template_vault, session.template_address
                )
                node = files.node_at(path)
            yield _State(point, files, node)

    found: list[tuple[_State, _State, list[Change]]] = []
    deadline = time.monotonic() + SEARCH_SECONDS
    with vaults.reading():
        for new, old in pairwise(states()):
            if _identity(new.node) != _identity(old.node) and (
                changes := list(islice(store.changes(old.files, new.files, under=path), SHOWN_CHANGES + 1))
            ):
                found.append((old, new, changes))
            if len(found) >= min(limit, MAX_VERSIONS) or time.monotonic() > deadline:
                break
    return History(path, _versions(session, path, found), old.point.id, old.point.created_at)


def _line(session: Session, first: Snapshot) -> Iterator[_Point]:
    """At least two points. If the session's creation is reached it comes last, without an id."""
    rows = session.snapshots.values_list("pk", "parent", "tree", "created_at")
    earlier = rows.filter(created_at__lte=first.created_at).order_by("-created_at")[:SEARCHED_SNAPSHOTS]
    known = {row[0]: _Point(*row) for row in earlier}
    point = _Point(first.pk, first.parent, first.tree, first.created_at)
    while True:
        yield point
        if point.parent not in known:
            break
        point = known.pop(point.parent)
    beyond = rows.filter(pk=point.parent).first() if point.parent else None
    yield _Point(*beyond) if beyond else _Point(None, None, session.first_tree, session.created_at)


def _identity(node: Node | None) -> object:
    """Where this is equal nothing changed. Where it differs, perhaps only times did."""
    return node and (node.entry.type, node.entry.mode, node.entry.data, node.upper, node.lower)


def _versions(session: Session, path: str, found: list[tuple[_State, _State, list[Change]]]) -> list[Version]:
    snapshots = session.snapshots.in_bulk([new.point.id for _, new, _ in found])
    authors = {author for snapshot in snapshots.values() for author in snapshot.authors}
    commands = {str(each.command_id): each for each in session.command_records.filter(command_id__in=authors)}
    kept_since = timezone.now() - timedelta(days=session.tenant.retention_days)
    return [
        Version(
            snapshot,
            previous=old.point.id,
            change="modified" if old.node and new.node else "added" if new.node else "deleted",
            entry=new.node and new.node.info(path),
            changes=changes[:SHOWN_CHANGES],
            more_changes=len(changes) > SHOWN_CHANGES,
            commands=[commands[author] for author in snapshot.authors if author in commands],
            after_gap=old.point.created_at < kept_since,
        )
        for old, new, changes in found
        if (snapshot := snapshots.get(new.point.id))
    ]
