"""Removing a tree of any depth without following a link or entering a mount."""

import contextlib
import errno
import os
import re
import stat
from pathlib import Path

from space_runtime.layer import handles


def remove_tree(path: Path) -> None:
    """Safe to repeat. Raises EBUSY at a mount, and ENOTEMPTY if something still writes there."""
    path = Path(path)
    try:
        parent = os.open(path.parent, os.O_RDONLY | os.O_DIRECTORY)
    except FileNotFoundError:
        return
    with handles.closing(parent):
        remove_at(parent, os.fsencode(path.name))


def remove_at(parent: int, name: bytes) -> None:
    if name in (b"", b".", b".."):
        raise OSError(errno.EINVAL, "The path to remove must end in a name.")
    if _unlinked(parent, name):
        return
    mount, here = _mount(parent), os.dup(parent)
    # For each level: what it is, and its folders that are left. The last of them is being emptied.
    trail = [(handles.identity(here), [name])]
    try:
        while True:
            if left := trail[-1][1]:
                if (child := _enter(here, left[-1])) is None:
                    _unlinked(here, left.pop())
                    continue
                os.close(here)
                here = child
                if _mount(here) != mount:
                    raise OSError(errno.EBUSY, "Something is still mounted in the folder to remove.")
                folders = [each for each in handles.names_in(here) if not _unlinked(here, each)]
                trail.append((handles.identity(here), folders))
                continue
            trail.pop()
            if not trail:
                return
            above = os.open(b"..", handles.FOLDER_FLAGS, dir_fd=here)
            os.close(here)
            here = above
            if handles.identity(here) != trail[-1][0]:
                raise OSError(errno.ENOTEMPTY, "A folder was moved while it was being removed.")
            with contextlib.suppress(FileNotFoundError):
                os.rmdir(trail[-1][1].pop(), dir_fd=here)
    finally:
        os.close(here)


def _unlinked(folder: int, name: bytes) -> bool:
    """False for a folder."""
    with contextlib.suppress(FileNotFoundError):
        if stat.S_ISDIR(os.lstat(name, dir_fd=folder).st_mode):
            return False
        os.unlink(name, dir_fd=folder)
    return True


def _enter(parent: int, name: bytes) -> int | None:
    # Only root can empty a folder whatever its mode.
    if os.geteuid() != 0:
        with contextlib.suppress(OSError, NotImplementedError, ValueError):
            os.chmod(name, 0o700, dir_fd=parent, follow_symlinks=False)
    return handles.open_folder(parent, name)


def _mount(handle: int) -> int:
    """The device alone would not tell a bind mount."""
    with contextlib.suppress(FileNotFoundError), open(f"/proc/self/fdinfo/{handle}", "rb") as info:
        if found := re.search(rb"^mnt_id:\s*(\d+)", info.read(), re.MULTILINE):
            return int(found[1])
    return os.fstat(handle).st_dev
