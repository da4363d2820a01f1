"""Modes, owners, times and extended attributes, from disk to an entry and back."""

import errno
import os
import stat
import time

from space_runtime.store.entries import Entry, EntryType, Xattrs

MAX_XATTR_BYTES = 128 * 1024

OPAQUE, ORIGIN = "user.overlay.opaque", "user.overlay.origin"

_TYPES = {
    stat.S_IFREG: EntryType.FILE,
    stat.S_IFDIR: EntryType.FOLDER,
    stat.S_IFLNK: EntryType.SYMLINK,
    stat.S_IFIFO: EntryType.FIFO,
    stat.S_IFSOCK: EntryType.SOCKET,
}
_CLOCK_REALTIME_COARSE = 5
_SECOND, _MARGIN = 10**9, 5 * 10**6


def signature(status: os.stat_result) -> tuple[int, ...]:
    return status.st_mode, status.st_size, status.st_mtime_ns, status.st_ctime_ns


def file_clock() -> int:
    """The clock that stamps files. It lags the precise one by up to a tick."""
    return time.clock_gettime_ns(_CLOCK_REALTIME_COARSE)


def settles_at(ctime_ns: int) -> int:
    """When a further change is sure to get another ctime. Some file systems count whole seconds."""
    return ctime_ns + (_MARGIN if ctime_ns % _SECOND else 2 * _SECOND)


def describe(
    status: os.stat_result, data: bytes = b"", size: int = 0, xattrs: Xattrs = (), opaque: bool = False
) -> Entry:
    kind, mode = _TYPES[stat.S_IFMT(status.st_mode)], stat.S_IMODE(status.st_mode)
    return Entry(
        kind, mode, status.st_uid, status.st_gid, status.st_mtime_ns, size, data, b"", xattrs, opaque
    )


def describe_folder(handle: int, status: os.stat_result) -> Entry:
    names = xattr_names(handle)
    opaque = OPAQUE in names and _xattr(handle, OPAQUE) == b"y"
    return describe(status, xattrs=user_xattrs(handle, names), opaque=opaque)


def xattr_names(handle: int) -> list[str]:
    try:
        return os.listxattr(handle)
    except OSError as error:
        if error.errno in (errno.ENOTSUP, errno.E2BIG):
            return [OPAQUE] if _xattr(handle, OPAQUE) else []
        raise


def user_xattrs(handle: int, names: list[str]) -> Xattrs:
    found, room = [], MAX_XATTR_BYTES
    for name in sorted(map(os.fsencode, filter(_is_users, names))):
        if (value := _xattr(handle, name)) is not None:
            if (room := room - len(name) - len(value)) < 0:
                break
            found.append((name, value))
    return tuple(found)


def _is_users(name: str) -> bool:
    # Overlayfs keeps its own under `user.overlay.`, and a program's of that name under a doubled prefix.
    overlays = name.startswith("user.overlay.") and not name.startswith("user.overlay.overlay.")
    return name.startswith("user.") and not overlays


def _xattr(handle: int, name: str | bytes) -> bytes | None:
    try:
        return os.getxattr(handle, name)
    except OSError as error:
        if error.errno in (errno.ENODATA, errno.ENOTSUP):
            return None
        raise


def restore(handle: int, entry: Entry) -> None:
    """For an open file or folder."""
    wanted = {os.fsdecode(name): value for name, value in entry.xattrs if _is_users(os.fsdecode(name))}
    if entry.opaque:
        wanted[OPAQUE] = b"y"
    for name in xattr_names(handle):
        if name not in wanted and (name == OPAQUE or _is_users(name)):
            os.removexattr(handle, name)
    for name, value in wanted.items():
        os.setxattr(handle, name, value)
    # The owner comes first, because changing it clears setuid.
    _set_owner(handle, entry)
    os.chmod(handle, entry.mode)
    os.utime(handle, ns=(entry.mtime_ns, entry.mtime_ns))


def restore_by_name(folder: int, name: bytes, entry: Entry) -> None:
    """For a symlink, FIFO or socket that was just made."""
    _set_owner(name, entry, folder)
    if entry.type != EntryType.SYMLINK:
        os.chmod(name, entry.mode, dir_fd=folder)
    os.utime(name, ns=(entry.mtime_ns, entry.mtime_ns), dir_fd=folder, follow_symlinks=False)


def _set_owner(target: int | bytes, entry: Entry, folder: int | None = None) -> None:
    try:
        os.chown(target, entry.uid, entry.gid, dir_fd=folder, follow_symlinks=folder is None)
    except OSError as error:
        # Losing an owner that this user can't give is better than losing the file.
        if error.errno not in (errno.EINVAL, errno.EPERM):
            raise
