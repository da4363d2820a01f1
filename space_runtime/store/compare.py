"""What differs between two states of a session's files."""

import itertools
import posixpath
from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from typing import Literal

from blake3 import blake3

from space_runtime.store import content
from space_runtime.store.entries import EntryType
from space_runtime.store.errors import PathError
from space_runtime.store.files import FileInfo, Files, Node, join, to_bytes
from space_runtime.store.similarity import similar_pairs

# Every page of a listing repeats the search for renames, so it stops after this much.
RENAME_SEARCH_CHANGES = 10_000
_RENAME_SEARCH_PATH_CHARACTERS = 8 * 2**20
# No program can open a longer path, but a sandbox can nest folders without end.
MAX_PATH_BYTES = 4095
_LONGEST_NAME = 255
# Names that are looked at and turn out to be no change, such as files that were only touched.
MAX_UNCHANGED_NAMES = 250_000
MAX_HASHED_BYTES = 512 * 2**20
_COST_OF_A_HOLE = 256

Kind = Literal["added", "modified", "deleted", "renamed"]
# Says of a path that it is to be left out, with all that is below it.
Skip = Callable[[str], bool]


@dataclass(frozen=True)
class Change:
    path: str
    change: Kind
    # Where a renamed file came from.
    old_path: str | None = None
    old_node: Node | None = field(default=None, repr=False, compare=False)
    new_node: Node | None = field(default=None, repr=False, compare=False)
    # Only its name or mode changed.
    content_kept: bool = field(default=False, compare=False)
    # A folder that stands for all the changes in it, since their paths would be too long.
    too_deep: bool = False

    @property
    def keeps_content(self) -> bool:
        if not (self.old_node and self.new_node):
            return False
        old, new = self.old_node.entry, self.new_node.entry
        return self.content_kept or (old.type, old.data) == (new.type, new.data)

    @property
    def old(self) -> FileInfo | None:
        return self.old_node.info(self.old_path or self.path) if self.old_node else None

    @property
    def new(self) -> FileInfo | None:
        return self.new_node.info(self.path) if self.new_node else None


def changes(
    old: Files,
    new: Files,
    *,
    after: str | None = None,
    under: str | None = None,
    skip: Skip | None = None,
    similar: bool = False,
) -> Iterator[Change]:
    """One change for each file, link or empty folder, and for a folder whose mode changed.

    Times, owners and extended attributes don't count. A rename is a move with the same content.
    They come lazily, folder by folder in byte order: to page, pass the last path seen as `after`.
    `under` keeps to one file or folder, and follows no symlink. What `skip` leaves out costs nothing.
    With `similar`, a text that was moved and edited a little is a rename too.
    """
    scope, contents = _names(under), Contents()

    def walk(start: list[bytes]) -> Iterator[Change]:
        return filter(None, _bounded(_walk(old, new, scope, start, contents, skip)))

    renames: dict[str, Change | None] | None = None
    for change in walk(_names(after)):
        if change.change != "modified" and renames is None:
            renames = _find_renames(walk([]), contents, similar)
        if shown := (renames or {}).get(change.path, change):
            yield shown


def steps(
    old: Files, new: Files, *, under: str | None, contents: "Contents", skip: Skip | None = None
) -> Iterator[Change | None]:
    """The changes without renames, and None for each other name looked at, so a caller can stop in time."""
    return _bounded(_walk(old, new, _names(under), [], contents, skip))


def _bounded(walk: Iterator[Change | None]) -> Iterator[Change | None]:
    unchanged = 0
    for step in walk:
        if step is None and (unchanged := unchanged + 1) > MAX_UNCHANGED_NAMES:
            cause = (
                f"Over {MAX_UNCHANGED_NAMES:,} names had to be looked at in vain, as after a mass `touch`."
            )
            raise PathError("too_large", f"{cause} Compare one folder at a time, with `path`.")
        yield step


def change_at(old: Files, new: Files, path: str, old_path: str | None = None) -> Change | None:
    """The change of one name, at the cost of looking it up. `old_path` takes it as a rename."""
    trail, contents = _names(path), Contents()
    source = _names(old_path) if old_path else trail
    before, now = old.node_at(join(source)), new.node_at(join(trail))
    if source != trail and before and now and not (before.is_folder or now.is_folder):
        return Change(join(trail), "renamed", join(source), before, now, contents.same(before, now))
    before = old.node_at(join(trail))
    return _too_deep(old, before, new, now, trail) or _judge(old, before, new, now, trail, contents)


class Contents:
    """Compares files for one comparison. Across vaults addresses differ, so the content is hashed."""

    def __init__(self) -> None:
        self._digests: dict[tuple[bytes, bytes], bytes | None] = {}
        self._bytes_left = MAX_HASHED_BYTES

    def same(self, old: Node, new: Node) -> bool:
        """Past the budget the answer is no: a change too many is better than a hidden one."""
        if (old.entry.type, old.entry.size) != (new.entry.type, new.entry.size):
            return False
        if old.entry.type != EntryType.FILE or old.vault.fingerprint == new.vault.fingerprint:
            return old.entry.data == new.entry.data
        return (digest := self.digest(old)) is not None and digest == self.digest(new)

    def digest(self, node: Node) -> bytes | None:
        if node.entry.type != EntryType.FILE:
            return node.entry.data
        if (key := (node.vault.fingerprint, node.entry.data)) not in self._digests:
            self._digests[key] = self._hash(node) if self._bytes_left > 0 else None
        return self._digests[key]

    def _hash(self, node: Node) -> bytes | None:
        data, holes, offset = blake3(), blake3(), 0
        for piece in content.read_pieces(node.vault, node.entry.data):
            self._bytes_left -= len(piece) if isinstance(piece, bytes) else _COST_OF_A_HOLE
            if self._bytes_left < 0:
                return None
            if isinstance(piece, bytes):
                data.update(piece)
                offset += len(piece)
            else:
                holes.update(b"%d+%d," % (offset, piece))
        return data.digest() + holes.digest()


def _names(path: str | None) -> list[bytes]:
    return [name for name in posixpath.normpath(b"/" + to_bytes(path or "")).split(b"/") if name]


def _walk(
    old: Files, new: Files, scope: list[bytes], after: list[bytes], contents: Contents, skip: Skip | None
) -> Iterator[Change | None]:
    def level(
        before: Node | None, now: Node | None, resuming: bool
    ) -> Iterator[tuple[bytes, Node | None, Node | None, bool]]:
        depth = len(trail)
        start = after[depth] if resuming and depth < len(after) else b""
        if depth < len(scope):
            names = iter([scope[depth]] if scope[depth] >= start else [])
        else:
            names = old.differing(before, new, now, start)
        for name in names:
            yield name, before and old.child(before, name), now and new.child(now, name), name == start

    # A stack instead of recursion: a sandbox chooses the depth.
    trail: list[bytes] = []
    stack = [level(old.root, new.root, True)]
    while stack:
        del trail[len(stack) - 1 :]
        if (step := next(stack[-1], None)) is None:
            stack.pop()
            continue
        name, before, now, already_seen = step
        trail.append(name)
        in_scope = len(trail) >= len(scope)
        if skip and len(trail) > len(scope) and skip(join(trail)):
            yield None
            continue
        if in_scope and (whole := _too_deep(old, before, new, now, trail)):
            yield None if already_seen else whole
            continue
        yield _judge(old, before, new, now, trail, contents) if in_scope and not already_seen else None
        before, now = (node if node and node.is_folder else None for node in (before, now))
        if before or now:
            stack.append(level(before, now, already_seen))


def _too_deep(
    old: Files, before: Node | None, new: Files, now: Node | None, trail: list[bytes]
) -> Change | None:
    room = MAX_PATH_BYTES - sum(map(len, trail)) - len(trail) - 1
    if room >= _LONGEST_NAME or all(len(name) <= room for name in old.differing(before, new, now, b"")):
        return None
    kind: Kind = "modified" if before and now else "added" if now else "deleted"
    return Change(join(trail), kind, None, before, now, too_deep=True)


def _judge(
    old: Files, before: Node | None, new: Files, now: Node | None, trail: list[bytes], contents: Contents
) -> Change | None:
    if before and now and before.is_folder and now.is_folder:
        changed = before.entry.mode != now.entry.mode
        return Change(join(trail), "modified", None, before, now) if changed else None
    # A folder that comes or goes is told by what it holds.
    if before and before.is_folder and any(old.children(before)):
        before = None
    if now and now.is_folder and any(new.children(now)):
        now = None
    if before and now:
        kept = contents.same(before, now)
        same = kept and before.entry.mode == now.entry.mode
        return None if same else Change(join(trail), "modified", None, before, now, kept)
    if before or now:
        return Change(join(trail), "added" if now else "deleted", None, before, now)
    return None


def _find_renames(found: Iterator[Change], contents: Contents, similar: bool) -> dict[str, Change | None]:
    """Maps each new path to its rename, and each old path to None."""
    by_size: defaultdict[tuple[int, int], list[tuple[Change, Node]]] = defaultdict(list)
    characters = 0
    for change in itertools.islice(found, RENAME_SEARCH_CHANGES):
        if (characters := characters + len(change.path)) > _RENAME_SEARCH_PATH_CHARACTERS:
            break
        node = change.old_node or change.new_node
        if change.change != "modified" and node and node.entry.size and not node.is_folder:
            by_size[node.entry.type, node.entry.size].append((change, node))
    renames: dict[str, Change | None] = {}
    for group in by_size.values():
        if len({change.change for change, _ in group}) == 1:
            continue
        one_vault = len({node.vault.fingerprint for _, node in group}) == 1
        keyed = [(change, node.entry.data if one_vault else contents.digest(node)) for change, node in group]
        for match_names in (True, False):
            _pair([(c, key) for c, key in keyed if key and c.path not in renames], match_names, renames)
    if similar:
        left = {c.path: (c, node) for group in by_size.values() for c, node in group if c.path not in renames}
        deleted, added = (
            {path: node for path, (change, node) in sorted(left.items()) if change.change == kind}
            for kind in ("deleted", "added")
        )
        for source, target in similar_pairs(deleted, added):
            renames[source] = None
            renames[target] = Change(target, "renamed", source, deleted[source], added[target])
    return renames


def _pair(keyed: list[tuple[Change, bytes]], match_names: bool, renames: dict[str, Change | None]) -> None:
    sides: defaultdict[tuple[bytes, str], tuple[list[Change], list[Change]]] = defaultdict(lambda: ([], []))
    for change, key in keyed:
        name = posixpath.basename(change.path) if match_names else ""
        sides[key, name][change.change == "added"].append(change)
    for deleted, added in sides.values():
        for source, target in zip(deleted, added, strict=False):
            renames[source.path] = None
            renames[target.path] = replace(
                target, change="renamed", old_path=source.path, old_node=source.old_node, content_kept=True
            )
