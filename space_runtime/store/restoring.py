"""The steps that make one path of a session's files equal to that path in another state of them."""

import json
import posixpath
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

from space_runtime.store import content
from space_runtime.store.compare import MAX_PATH_BYTES, Contents
from space_runtime.store.entries import EntryType
from space_runtime.store.errors import PathError
from space_runtime.store.files import Files, Node, join, to_bytes, to_text

Trail = tuple[bytes, ...]

_KINDS = {
    EntryType.FILE: "file",
    EntryType.FOLDER: "folder",
    EntryType.SYMLINK: "link",
    EntryType.FIFO: "pipe",
}
# Files that were only touched make no step, yet each is looked at.
MAX_NAMES = 1_000_000
_PIECE_BYTES = 256 * 1024


@dataclass(frozen=True)
class Step:
    """A folder that is deleted is one step, whatever it holds. `attributes` are mode, owner and xattrs."""

    path: str
    action: Literal["create", "replace", "attributes", "delete"]
    # What will be there, or for a deletion what is there.
    node: Node

    @property
    def type(self) -> str:
        return self.node.info(self.path).type

    @property
    def bytes(self) -> int:
        writes = self.action in ("create", "replace") and self.node.entry.type == EntryType.FILE
        return self.node.entry.size if writes else 0


def real_path(path: str, *states: Files) -> str:
    """With the symlinks before its last name resolved, by the first of `states` that has that folder."""
    folder, name = posixpath.split(path.rstrip("/") or "/")
    if name in (".", ".."):
        folder, name = path, ""
    for files in states:
        try:
            folder = files.stat(folder).path
            break
        except PathError as error:
            if error.code == "invalid":
                raise
    return "/" + posixpath.normpath(posixpath.join(folder, name)).lstrip("/")


def steps(now: Files, then: Files, path: str, *, most_names: int = MAX_NAMES) -> Iterator[Step]:
    """Lazily, each folder before what it holds. `path` is a real one. Only what differs is read."""
    trail = tuple(filter(None, to_bytes(path).split(b"/")))
    wanted = then.node_at(path)
    for depth in range(1, len(trail) if wanted else 0):
        parent = join(trail[:depth])
        if (present := now.node_at(parent)) is None and (folder := then.node_at(parent)):
            yield Step(parent, "create", folder)
        elif present and not present.is_folder:
            raise PathError("not_a_folder", f"{parent!r} is no longer a folder. Restore that path instead.")

    def level(above: Trail, old: Node | None, new: Node) -> Iterator[tuple[Trail, Node | None, Node | None]]:
        for name in now.differing(old, then, new):
            yield (*above, name), old and now.child(old, name), then.child(new, name)

    # A stack instead of recursion: a sandbox chooses the depth.
    stack = [iter([(trail, now.node_at(path), wanted)])]
    contents, seen = Contents(), 0
    while stack:
        if (found := next(stack[-1], None)) is None:
            stack.pop()
            continue
        here, old, new = found
        if sum(map(len, here)) + len(here) > MAX_PATH_BYTES:
            raise PathError("too_large", f"It holds a path of over {MAX_PATH_BYTES:,} bytes. Rewind instead.")
        if (seen := seen + 1) > most_names:
            raise PathError("too_large", f"Over {most_names:,} names differ. Restore it in parts, or rewind.")
        if step := _step(join(here), old, new, contents):
            yield step
        if new and new.is_folder:
            stack.append(level(here, old if old and old.is_folder else None, new))


def _step(path: str, old: Node | None, new: Node | None, contents: Contents) -> Step | None:
    if new and new.entry.type == EntryType.SOCKET:
        # Only the program that listens on a socket can make it.
        return Step(path, "delete", old) if old and old.entry.type != EntryType.SOCKET else None
    if new is None:
        return old and Step(path, "delete", old)
    if old is None:
        return Step(path, "create", new)
    if not (old.is_folder and new.is_folder) and not contents.same(old, new):
        return Step(path, "replace", new)
    ours, theirs = ((each.mode, each.uid, each.gid, each.xattrs) for each in (old.entry, new.entry))
    if ours == theirs:
        return None
    # A hard link's attributes are also those of its other names, which may lie outside the path.
    return Step(path, "replace" if old.entry.link_group else "attributes", new)


def encode(plan: Iterator[Step]) -> Iterator[bytes]:
    """The guest's `restore` format (docs/protocol.md), in pieces worth sending. A hole costs one line."""
    waiting = bytearray()
    for part in _parts(plan):
        waiting += part
        if len(waiting) >= _PIECE_BYTES:
            yield bytes(waiting)
            waiting.clear()
    yield bytes(waiting)


def _parts(plan: Iterator[Step]) -> Iterator[bytes]:
    first_names: dict[bytes, str] = {}
    for step in plan:
        entry = step.node.entry
        if step.action == "delete":
            yield _line(do="delete", path=step.path)
            continue
        kind = "attributes" if step.action == "attributes" else _KINDS[entry.type]
        target = to_text(entry.data) if kind == "link" else None
        if kind == "file" and entry.link_group:
            target = first_names.setdefault(entry.link_group, step.path)
            kind = "file" if target == step.path else "hard link"
        xattrs = {to_text(name): value.hex() for name, value in entry.xattrs}
        yield _line(
            do=kind,
            path=step.path,
            target=target,
            mode=entry.mode,
            uid=entry.uid,
            gid=entry.gid,
            xattrs=xattrs,
        )
        if kind == "file":
            for piece in content.read_pieces(step.node.vault, entry.data):
                yield _line(do="hole", size=piece) if isinstance(piece, int) else _data(piece)
    yield _line(do="commit")


def _data(piece: bytes) -> bytes:
    return _line(do="data", size=len(piece)) + piece


def _line(**fields: object) -> bytes:
    return json.dumps(fields).encode() + b"\n"
