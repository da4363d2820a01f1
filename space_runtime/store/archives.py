"""What a session has written, as a tar archive that is made piece by piece from the store."""

import tarfile
from collections.abc import Iterator

from space_runtime.store.entries import Entry, EntryType
from space_runtime.store.errors import PathError
from space_runtime.store.files import Files, to_text

_TYPES = {
    EntryType.FILE: tarfile.REGTYPE,
    EntryType.FOLDER: tarfile.DIRTYPE,
    EntryType.SYMLINK: tarfile.SYMTYPE,
}
# Root may unpack it, and must not get a setuid program that a sandbox made.
_SAFE_MODE = 0o1777


def tar(files: Files, under: str = "/") -> Iterator[bytes]:
    """Without the template's files, pipes and sockets. A bad path raises at once, before the first piece."""
    real = files.stat(under).path
    folder = files.node_at(real)
    if folder is None or not folder.is_folder:
        raise PathError("not_a_folder", f"{under!r} is not a folder.")
    return _pieces(files, folder.upper, f"{real}/".lstrip("/"))


def _pieces(files: Files, top: bytes | None, prefix: str) -> Iterator[bytes]:
    first_names: dict[bytes, str] = {}
    for path, entry in _walk(files, top, prefix):
        member = tarfile.TarInfo(path)
        member.type, member.mode = _TYPES[entry.type], entry.mode & _SAFE_MODE
        member.uid, member.gid, member.mtime = entry.uid, entry.gid, entry.mtime_ns // 10**9
        if entry.type == EntryType.SYMLINK:
            member.linkname = to_text(entry.data)
        elif entry.link_group and (first := first_names.setdefault(entry.link_group, path)) != path:
            member.type, member.linkname = tarfile.LNKTYPE, first
        elif entry.type == EntryType.FILE:
            member.size = entry.size
        yield member.tobuf(tarfile.PAX_FORMAT, "utf-8", "surrogateescape")
        if member.size:
            yield from files.vault.stream(entry.data.hex())
            yield bytes(-member.size % tarfile.BLOCKSIZE)
    yield bytes(2 * tarfile.BLOCKSIZE)


def _walk(files: Files, top: bytes | None, prefix: str) -> Iterator[tuple[str, Entry]]:
    """Without recursion, since a sandbox chooses the depth."""
    open_folders = [(prefix, iter(files.vault.folders.entries(top, b"")))]
    while open_folders:
        prefix, entries = open_folders[-1]
        for name, entry in entries:
            if entry.type in _TYPES:
                yield prefix + to_text(name), entry
            if entry.type == EntryType.FOLDER:
                inside = iter(files.vault.folders.entries(entry.data, b""))
                open_folders.append((f"{prefix}{to_text(name)}/", inside))
                break
        else:
            open_folders.pop()
