"""A comparison as a reviewer wants it: counted lines, renames with edits, and the noise set apart."""

import time
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import islice

from sandboxes import vaults
from sandboxes.previews.images import MAX_IMAGE_BYTES, check_size, image_type
from sandboxes.stored_files import absolute
from snapshots.actions.changes import Comparison, list_changes
from snapshots.comparing import folding
from space_runtime.store import Change
from space_runtime.store.compare import Contents, change_at, steps
from space_runtime.store.entries import EntryType
from space_runtime.store.files import Node
from space_runtime.store.hunks import CONTEXT_LINES, MAX_TEXT_BYTES, content_of
from space_runtime.store.readable import ReadableDiff, readable_diff
from tenants.errors import NotFound

# For the line counts of one page. A file past either is listed without them.
COUNTED_BYTES = 8 * 2**20
COUNTING_SECONDS = 1.5
MOST_FOLDS = 200
# Names looked at to count the folded changes: in all, and in each fold whatever the others took.
FOLD_STEPS = 200_000
_STEPS_FOR_EACH_FOLD = 200


@dataclass(frozen=True)
class Listed:
    change: Change
    # None for what has no lines, or wasn't counted.
    added: int | None = None
    removed: int | None = None


@dataclass(frozen=True)
class Listing:
    files: list[Listed]
    more: bool


@dataclass(frozen=True)
class Fold:
    path: str
    kind: str
    count: int
    # There may be more than were counted.
    partial: bool


@dataclass(frozen=True)
class Folds:
    folds: list[Fold]
    more: bool


@dataclass(frozen=True)
class FileReview:
    change: Change
    diff: ReadableDiff = field(default_factory=ReadableDiff)
    notes: list[str] = field(default_factory=list)
    # Which of "old" and "new" can be shown as an image.
    images: list[str] = field(default_factory=list)


def list_files(
    comparison: Comparison,
    *,
    path: str | None = None,
    after: str | None = None,
    limit: int = 100,
    fold: bool = True,
) -> Listing:
    page = list_changes(comparison, path=path, after=after, limit=limit, fold=fold, similar=True)
    files, bytes_left, deadline = [], COUNTED_BYTES, time.thread_time() + COUNTING_SECONDS
    for change in page.changes:
        sizes = [
            node.entry.size for node in (change.old_node, change.new_node) if node and not node.is_folder
        ]
        listed = Listed(change)
        if (
            sizes
            and max(sizes) <= MAX_TEXT_BYTES
            and sum(sizes) <= bytes_left
            and time.thread_time() < deadline
        ):
            bytes_left -= sum(sizes)
            with vaults.reading():
                diff = readable_diff(change, context=0)
            listed = listed if diff.omitted else Listed(change, diff.added, diff.removed)
        files.append(listed)
    return Listing(files, page.more)


def list_folds(comparison: Comparison, *, path: str | None = None, steps_left: int = FOLD_STEPS) -> Folds:
    """What `list_files` leaves out. A rename among these counts as two changes."""
    folds: list[Fold] = []
    contents, of_kind = Contents(), Counter[str]()
    with vaults.reading():
        for place, kind in _folded_places(comparison, path and absolute(path), contents):
            if of_kind[kind] > MOST_FOLDS:  # By kind, or many caches would hide a change to the system.
                continue
            allowed = max(steps_left, _STEPS_FOR_EACH_FOLD)
            walk = steps(comparison.old, comparison.new, under=place, contents=contents)
            changed = [step is not None for step in islice(walk, allowed)]
            steps_left -= len(changed)
            if any(changed) or len(changed) == allowed:
                of_kind[kind] += 1
                if of_kind[kind] <= MOST_FOLDS:
                    folds.append(Fold(place, kind, sum(changed), partial=len(changed) == allowed))
    return Folds(folds, more=of_kind.total() > len(folds))


def _folded_places(
    comparison: Comparison, scope: str | None, contents: Contents
) -> Iterator[tuple[str, str]]:
    met: list[tuple[str, str]] = []

    def note(path: str) -> bool:
        if kind := folding.kind_of(path):
            met.append((path, kind))
        return kind is not None

    if folding.skip_below(scope):
        for _ in steps(comparison.old, comparison.new, under=scope, contents=contents, skip=note):
            if met:
                yield met.pop()


def review_file(
    comparison: Comparison, path: str, *, old_path: str | None = None, context: int = CONTEXT_LINES
) -> FileReview:
    comparison.note_read("changes.viewed", path=path)
    with vaults.reading():
        change = _change(comparison, path, old_path)
        diff = readable_diff(change, context=context)
        sides = {"old": change.old_node, "new": change.new_node}
        images = [side for side, node in sides.items() if diff.omitted and _is_image(node)]
    return FileReview(change, diff, _notes(change, diff, bool(images)), images)


def image_bytes(comparison: Comparison, path: str, side: str) -> bytes:
    comparison.note_read("changes.viewed", path=path)
    with vaults.reading():
        change = _change(comparison, path, None)
        node = change.old_node if side == "old" else change.new_node
        if node is None:
            raise NotFound(f"The file has no {side} side.")
        check_size(node.entry.size)
        return content_of(node)


def _change(comparison: Comparison, path: str, old_path: str | None) -> Change:
    change = change_at(comparison.old, comparison.new, absolute(path), old_path and absolute(old_path))
    if change is None:
        raise NotFound("No file at this path differs between the two points.", code="unchanged")
    return change


def _is_image(node: Node | None) -> bool:
    if node is None or node.entry.type != EntryType.FILE or node.entry.size > MAX_IMAGE_BYTES:
        return False
    return image_type(next(node.vault.stream(node.entry.data.hex()), b"")) is not None


def _notes(change: Change, diff: ReadableDiff, is_image: bool) -> list[str]:
    if change.too_deep:
        return ["What is in this folder is nested too deeply to list: its paths are over 4,095 bytes."]
    notes = [*_about_the_entry(change), *_about_the_form(diff)]
    if diff.omitted and not is_image:
        notes.append(
            "This file isn't text." if diff.omitted == "binary" else "This file is too large to compare."
        )
    return notes


def _about_the_entry(change: Change) -> Iterator[str]:
    names = {"file": "file", "folder": "folder", "link": "symbolic link", "other": "pipe or socket"}
    old, new = change.old, change.new
    either = new or old
    assert either is not None
    if old and new and old.type != new.type:
        yield f"It was a {names[old.type]} and is now a {names[new.type]}."
        return
    if either.type in ("link", "other"):
        yield f"A {names[either.type]}."
    elif not (old and new) and (either.type == "folder" or not either.size):
        yield f"An empty {either.type}."
    if change.change == "renamed" and change.keeps_content:
        yield "The contents are the same."
    if old and new and old.mode != new.mode:
        yield f"Its mode went from {old.mode & 0o7777:o} to {new.mode & 0o7777:o}."


def _about_the_form(diff: ReadableDiff) -> Iterator[str]:
    old, new = diff.old, diff.new
    if not (old and new):
        return
    changed = []
    if old.full_encoding != new.full_encoding:
        changed.append(f"encoding changed from {old.full_encoding} to {new.full_encoding}")
    if old.line_ending and new.line_ending and old.line_ending != new.line_ending:
        changed.append(f"line endings changed from {old.line_ending} to {new.line_ending}")
    same_text = old.editable == new.editable
    if same_text and not changed and old.content != new.content:
        changed.append("line endings changed")
    if changed:
        yield f"{'Only the' if same_text else 'The'} {', and the '.join(changed)}."
