"""The few Linux calls that Python 3.11 does not wrap."""

import ctypes
import errno
import os
import struct

CLONE_NEWNS = 0x00020000
CLONE_NEWUSER = 0x10000000
MS_NOSUID, MS_NODEV, MS_BIND, MS_REC, MS_SLAVE, MS_SHARED = 0x2, 0x4, 0x1000, 0x4000, 0x80000, 0x100000

_MNT_DETACH, _UMOUNT_NOFOLLOW = 2, 8
_AT_FDCWD, _AT_EMPTY_PATH = -100, 0x1000
# These three have the same numbers on every architecture.
_OPEN_TREE, _MOVE_MOUNT, _MOUNT_SETATTR = 428, 429, 442
_OPEN_TREE_CLONE, _MOVE_MOUNT_F_EMPTY_PATH, _MOUNT_ATTR_IDMAP = 1, 4, 0x100000
_KCMP, _KCMP_FILES = {"x86_64": 312, "aarch64": 272}.get(os.uname().machine), 2

_libc = ctypes.CDLL(None, use_errno=True)


def call(name: str, *args: object) -> int:
    """Call a C library function, and raise OSError when it reports a failure."""
    result: int = getattr(_libc, name)(*args)
    if result < 0:
        code = ctypes.get_errno()
        raise OSError(code, f"{name}: {os.strerror(code)}")
    return result


def mount(source: str, target: os.PathLike[str] | str, kind: str, flags: int = 0, options: str = "") -> None:
    arguments = os.fsencode(source), os.fsencode(target), kind.encode()
    call("mount", *arguments, ctypes.c_ulong(flags), os.fsencode(options))


def unmount(target: os.PathLike[str]) -> None:
    """Does nothing where nothing is mounted."""
    try:
        call("umount2", os.fsencode(target), _MNT_DETACH | _UMOUNT_NOFOLLOW)
    except OSError as error:
        # A node that runs only pods may have no right to mount.
        is_bare = error.errno == errno.EPERM and not os.path.ismount(target)
        if error.errno not in (errno.EINVAL, errno.ENOENT) and not is_bare:
            raise


def bind_with_mapped_ids(source: os.PathLike[str], target: os.PathLike[str], user_namespace: int) -> None:
    """Show `source` at `target`, with each owner replaced by what the namespace maps it to."""
    tree = call("syscall", _OPEN_TREE, _AT_FDCWD, os.fsencode(source), _OPEN_TREE_CLONE | os.O_CLOEXEC)
    try:
        change = struct.pack("QQQQ", _MOUNT_ATTR_IDMAP, 0, 0, user_namespace)
        call("syscall", _MOUNT_SETATTR, tree, b"", _AT_EMPTY_PATH, change, ctypes.c_size_t(len(change)))
        call("syscall", _MOVE_MOUNT, tree, b"", _AT_FDCWD, os.fsencode(target), _MOVE_MOUNT_F_EMPTY_PATH)
    finally:
        os.close(tree)


def prctl(option: int, *values: int) -> None:
    padded = [*values, 0, 0, 0, 0][:4]
    call("prctl", option, *map(ctypes.c_ulong, padded))


def share_open_files(first: int, second: int) -> bool:
    """Whether two processes have one table of open files. False where the kernel won't tell."""
    return bool(_KCMP) and _libc.syscall(_KCMP, first, second, _KCMP_FILES, 0, 0) == 0
