"""What differs between two points of a session. Nothing here wakes it."""

import posixpath
from collections.abc import Iterator
from dataclasses import dataclass

from sandboxes import lifecycle, orders, settling, vaults
from sandboxes.models import Session, State
from sandboxes.stored_files import absolute
from snapshots.actions.collection import want_collection
from snapshots.actions.snapshots import files_of
from snapshots.comparing import folding
from snapshots.models import Snapshot
from space_runtime import store
from space_runtime.store import Change, Files
from space_runtime.store.files import to_bytes
from tenants import audit
from tenants.errors import Invalid

_PATCH_PIECE_BYTES = 256 * 1024
# A page ends early once its paths are this long together.
PAGE_PATH_BYTES = 256 * 1024


@dataclass(frozen=True)
class Comparison:
    old: Files
    new: Files
    # Whose files these are.
    sessions: tuple[Session, ...] = ()

    def note_read(self, action: str, **details: str) -> None:
        for session in self.sessions:
            audit.record_folded(session.tenant, action, session, **details)


@dataclass(frozen=True)
class ChangePage:
    changes: list[Change]
    # Ask for the changes after the last one's path.
    more: bool


def compare(session: Session, since: Snapshot | None = None, until: Snapshot | None = None) -> Comparison:
    """By default from its creation to now. A snapshot may be another session's, to compare forks."""
    old = files_of(since) if since else vaults.files(session, session.first_tree)
    new = files_of(until) if until else vaults.files(session, tree_now(session))
    return Comparison(old, new, tuple(end.session if end else session for end in (since, until)))


def tree_now(session: Session) -> str | None:
    if session.state == State.PAUSED:
        return session.tree
    with lifecycle.exclusively(session):
        settling.settle_unless_paused(session)
        if session.state == State.PAUSED:
            return session.tree
        tree = orders.store_files(session)
    # No snapshot lists this tree, so what it added to the store is freed later.
    if tree != session.tree:
        want_collection(session)
    return tree


def list_changes(
    comparison: Comparison,
    *,
    path: str | None = None,
    after: str | None = None,
    limit: int = 100,
    fold: bool = False,
    similar: bool = False,
) -> ChangePage:
    found: list[Change] = []
    size, under = 0, path and absolute(path)
    with vaults.reading():
        for change in store.changes(
            comparison.old,
            comparison.new,
            after=after,
            under=under,
            skip=folding.skip_below(under) if fold else None,
            similar=similar,
        ):
            if len(found) == limit or size >= PAGE_PATH_BYTES:
                return ChangePage(found, more=True)
            found.append(change)
            size += len(to_bytes(change.path + (change.old_path or "")))
    return ChangePage(found, more=False)


def patch(
    comparison: Comparison,
    *,
    path: str | None = None,
    root: str = "/",
    binary: bool = False,
    fold: bool = False,
) -> Iterator[bytes]:
    """Lazily, in pieces large enough to be worth sending. Its paths are relative to the folder `root`."""
    root = _normal(root)
    under = _normal(path) if path else root
    shared = posixpath.commonpath([root, under])
    if shared not in (root, under):
        raise Invalid("root: This folder doesn't hold `path`, so the patch would be empty.", field="root")
    under = max(root, under, key=len)
    comparison.note_read("changes.downloaded", path=under)
    skip = folding.skip_below(under) if fold else None
    waiting = bytearray()
    with vaults.reading():
        for piece in store.patch(
            comparison.old, comparison.new, under=under, root=root, binary=binary, skip=skip
        ):
            waiting += piece
            if len(waiting) >= _PATCH_PIECE_BYTES:
                yield bytes(waiting)
                waiting.clear()
    yield bytes(waiting)


def _normal(path: str) -> str:
    return posixpath.normpath("/" + absolute(path).lstrip("/"))
