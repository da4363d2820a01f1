"""A session's files as its sandbox saw them: a stored layer over its template."""

import heapq
import itertools
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal, NamedTuple

from space_runtime.store.entries import Entry, EntryType
from space_runtime.store.errors import PathError
from space_runtime.store.sealing import parse_address
from space_runtime.store.vaults import Vault

MAX_SYMLINK_HOPS = 40

FileType = Literal["file", "folder", "link", "other"]

_TYPES: dict[EntryType, FileType] = {
    EntryType.FILE: "file",
    EntryType.FOLDER: "folder",
    EntryType.SYMLINK: "link",
}


@dataclass(frozen=True)
class FileInfo:
    name: str
    path: str
    type: FileType
    size: int
    mode: int
    modified_at: float
    uid: int
    gid: int
    target: str | None


class Node(NamedTuple):
    """What shows at one path. A folder merges up to two stored ones: `upper` and `lower`."""

    entry: Entry
    vault: Vault
    upper: bytes | None = None
    lower: bytes | None = None

    @property
    def is_folder(self) -> bool:
        return self.entry.type == EntryType.FOLDER

    def info(self, path: str) -> FileInfo:
        entry = self.entry
        return FileInfo(
            name=path.rpartition("/")[2],
            path=path,
            type=_TYPES.get(entry.type, "other"),
            size=entry.size,
            mode=entry.mode,
            modified_at=entry.mtime_ns / 1e9,
            uid=entry.uid,
            gid=entry.gid,
            target=to_text(entry.data) if entry.type == EntryType.SYMLINK else None,
        )


class Files:
    """Paths start at the sandbox's root, and no symlink or `..` leads out of it."""

    def __init__(self, vault: Vault, tree: str | None, template_vault: Vault, template: str | None) -> None:
        self.vault, self.template_vault = vault, template_vault
        upper = vault.folders.root(parse_address(tree)) if tree else None
        lower = template_vault.folders.root(parse_address(template)) if template else None
        self.root = self._merge(upper, lower) or Node(Entry(EntryType.FOLDER, 0o755), vault)

    def stat(self, path: str, *, follow: bool = True) -> FileInfo:
        """The result's `path` is the real one, with symlinks resolved."""
        node, real = self._resolve(path, follow)
        return node.info(join(real))

    def list(self, path: str, *, after: str | None = None, limit: int = 1000) -> list[FileInfo]:
        """A folder's entries in byte order of their names, beginning after the name `after`."""
        folder, real = self._resolve(path, follow=True)
        if not folder.is_folder:
            raise PathError("not_a_folder", f"{path!r} is not a folder.")
        children = self.children(folder, to_bytes(after) + b"\0" if after else b"")
        return [node.info(join((*real, name))) for name, node in itertools.islice(children, limit)]

    def read(self, path: str, *, offset: int = 0) -> Iterator[bytes]:
        """A file in pieces of at most 1 MiB. A bad path raises at once, before the first piece."""
        node, _ = self._resolve(path, follow=True)
        if node.is_folder:
            raise PathError("is_a_folder", f"{path!r} is a folder.")
        if node.entry.type != EntryType.FILE:
            raise PathError("invalid", f"{path!r} is a pipe or a socket, which has no content.")
        return node.vault.stream(node.entry.data.hex(), offset)

    def child(self, folder: Node, name: bytes) -> Node | None:
        upper = self.vault.folders.find(folder.upper, name)
        return self._merge(upper, self.template_vault.folders.find(folder.lower, name))

    def node_at(self, path: str) -> Node | None:
        """Follows no symlink."""
        node: Node | None = self.root
        for name in filter(None, to_bytes(path).split(b"/")):
            node = self.child(node, name) if node and node.is_folder else None
        return node

    def differing(
        self, folder: Node | None, other: "Files", other_folder: Node | None, start: bytes = b""
    ) -> Iterator[bytes]:
        """The names from `start` on that may not be the same in both folders. Shared pages are not read."""
        (upper, lower), (other_upper, other_lower) = (
            (node.upper, node.lower) if node else (None, None) for node in (folder, other_folder)
        )
        uppers = self.vault.folders.differing(upper, other.vault.folders, other_upper, start)
        lowers = self.template_vault.folders.differing(
            lower, other.template_vault.folders, other_lower, start
        )
        return (name for name, _ in itertools.groupby(heapq.merge(uppers, lowers)))

    def children(self, folder: Node, start: bytes = b"") -> Iterator[tuple[bytes, Node]]:
        uppers = ((name, 0, entry) for name, entry in self.vault.folders.entries(folder.upper, start))
        lowers = (
            (name, 1, entry) for name, entry in self.template_vault.folders.entries(folder.lower, start)
        )
        for name, rows in itertools.groupby(heapq.merge(uppers, lowers), key=lambda row: row[0]):
            entries = {side: entry for _, side, entry in rows}
            if node := self._merge(entries.get(0), entries.get(1)):
                yield name, node

    def _merge(self, upper: Entry | None, lower: Entry | None) -> Node | None:
        top, vault = (upper, self.vault) if upper else (lower, self.template_vault)
        if top is None or top.type == EntryType.WHITEOUT:
            return None
        if top.type != EntryType.FOLDER:
            return Node(top, vault)
        shows_through = lower and lower.type == EntryType.FOLDER and not (upper and upper.opaque)
        return Node(
            top, vault, upper.data if upper else None, lower.data if lower and shows_through else None
        )

    def _resolve(self, path: str, follow: bool) -> tuple[Node, tuple[bytes, ...]]:
        waiting = to_bytes(path).split(b"/")[::-1]
        trail, hops = [(b"", self.root)], 0
        while waiting:
            name, here = waiting.pop(), trail[-1][1]
            if not here.is_folder:
                raise PathError("not_a_folder", f"A part of {path!r} is not a folder.")
            if name in (b"", b"."):
                continue
            if name == b"..":
                del trail[max(1, len(trail) - 1) :]
            elif (node := self.child(here, name)) is None:
                raise PathError("not_found", f"There is nothing at {path!r}.")
            elif node.entry.type == EntryType.SYMLINK and (follow or waiting):
                if (hops := hops + 1) > MAX_SYMLINK_HOPS:
                    raise PathError(
                        "invalid", f"{path!r} leads through more than {MAX_SYMLINK_HOPS} symlinks."
                    )
                if node.entry.data.startswith(b"/"):
                    del trail[1:]
                waiting += node.entry.data.split(b"/")[::-1]
            else:
                trail.append((name, node))
        return trail[-1][1], tuple(name for name, _ in trail[1:])


def to_bytes(path: str) -> bytes:
    try:
        raw = path.encode(errors="surrogateescape")
    except UnicodeEncodeError:
        raise PathError("invalid", "A path holds a character that no file name can have.") from None
    if b"\0" in raw:
        raise PathError("invalid", "A path can't hold a NUL character.")
    return raw


def to_text(raw: bytes) -> str:
    return raw.decode(errors="surrogateescape")


def join(names: tuple[bytes, ...] | list[bytes]) -> str:
    return to_text(b"/" + b"/".join(names))
