"""System call filters, as classic BPF."""

import ctypes
import errno
import platform
import struct

from space_runtime.host import libc

_LOAD, _IF_EQUAL, _IF_AT_LEAST, _IF_ANY_BIT, _RETURN = 0x20, 0x15, 0x35, 0x45, 0x06
_NUMBER, _ARCHITECTURE, _FIRST_ARGUMENT = 0, 4, 16
_ALLOW, _ERRNO = 0x7FFF0000, 0x00050000
_FIRST_X32_CALL = 0x40000000
_NEW_NAMESPACE_FLAGS = 0x7E020000
_PR_SET_SECCOMP, _PR_SET_NO_NEW_PRIVS, _MODE_FILTER = 22, 38, 2

# Each machine's audit constant, and its column in the tables below.
_MACHINES = {"x86_64": (0xC000003E, 0), "aarch64": (0xC00000B7, 1)}

_Calls = dict[str, tuple[int | None, int | None]]

_CHOWN: _Calls = {"chown": (92, None), "fchown": (93, 55), "lchown": (94, None), "fchownat": (260, 54)}
_FGETXATTR: _Calls = {"fgetxattr": (193, 10)}
_SOCKETS: _Calls = {"socket": (41, 198), "socketpair": (53, 199)}
# Unix, IPv4, IPv6 and netlink. A network namespace doesn't confine some others, such as vsock.
_SOCKET_FAMILIES = (1, 2, 10, 16)
_CLONE: _Calls = {"clone": (56, 220)}

# Kernel interfaces that ordinary programs do without, and where most escapes have begun.
_REFUSED: _Calls = {
    "syslog": (103, 116),
    "vhangup": (153, 58),
    "modify_ldt": (154, None),
    "pivot_root": (155, 41),
    "acct": (163, 89),
    "mount": (165, 40),
    "umount2": (166, 39),
    "swapon": (167, 224),
    "swapoff": (168, 225),
    "reboot": (169, 142),
    "iopl": (172, None),
    "ioperm": (173, None),
    "init_module": (175, 105),
    "delete_module": (176, 106),
    "quotactl": (179, 60),
    "kexec_load": (246, 104),
    "add_key": (248, 217),
    "request_key": (249, 218),
    "keyctl": (250, 219),
    "unshare": (272, 97),
    "perf_event_open": (298, 241),
    "fanotify_init": (300, 262),
    "open_by_handle_at": (304, 265),
    "setns": (308, 268),
    "finit_module": (313, 273),
    "kexec_file_load": (320, 294),
    "bpf": (321, 280),
    "userfaultfd": (323, 282),
}

# Callers fall back to older calls when these seem absent. A filter can't read clone3's flags.
_ABSENT: _Calls = {
    "io_uring_setup": (425, 425),
    "io_uring_enter": (426, 426),
    "io_uring_register": (427, 427),
    "open_tree": (428, 428),
    "move_mount": (429, 429),
    "fsopen": (430, 430),
    "fsconfig": (431, 431),
    "fsmount": (432, 432),
    "fspick": (433, 433),
    "clone3": (435, 435),
    "mount_setattr": (442, 442),
    "quotactl_fd": (443, 443),
    "open_tree_attr": (467, 467),
}


def sandbox_filter() -> bytes:
    """For sandboxes on the host's kernel: no new namespaces, mounts, modules, keys, BPF or io_uring."""
    (clone,) = _numbers(_CLONE)
    return b"".join(
        [
            _prologue(other_architectures=_ERRNO | errno.ENOSYS),
            _answer(_REFUSED, errno.EPERM),
            _answer(_ABSENT, errno.ENOSYS),
            *(_only_socket_families(number) for number in _numbers(_SOCKETS)),
            _step(_IF_EQUAL, clone, no=3),
            _step(_LOAD, _FIRST_ARGUMENT),
            _step(_IF_ANY_BIT, _NEW_NAMESPACE_FLAGS, no=1),
            _step(_RETURN, _ERRNO | errno.EPERM),
            _step(_RETURN, _ALLOW),
        ]
    )


def ignore_chown() -> None:
    """Make chown succeed without effect, here and in all children.

    With one mapped id every real chown fails, and dpkg, tar and npm would fail with it.
    """
    _always_answer(_CHOWN, 0)


def hide_xattrs() -> None:
    """Make fgetxattr report that it is not supported, here and in all children."""
    _always_answer(_FGETXATTR, errno.EOPNOTSUPP)


def _always_answer(calls: _Calls, code: int) -> None:
    program = _prologue(other_architectures=_ALLOW) + _answer(calls, code) + _step(_RETURN, _ALLOW)
    steps = ctypes.create_string_buffer(program)
    header = ctypes.create_string_buffer(struct.pack("HP", len(program) // 8, ctypes.addressof(steps)))
    libc.prctl(_PR_SET_NO_NEW_PRIVS, 1)
    libc.prctl(_PR_SET_SECCOMP, _MODE_FILTER, ctypes.addressof(header))


def _machine() -> tuple[int, int]:
    if platform.machine() not in _MACHINES:
        raise OSError(errno.ENOSYS, f"There is no system call table for {platform.machine()}.")
    return _MACHINES[platform.machine()]


def _numbers(calls: _Calls) -> list[int]:
    column = _machine()[1]
    return [number for row in calls.values() if (number := row[column]) is not None]


def _step(code: int, value: int, *, yes: int = 0, no: int = 0) -> bytes:
    return struct.pack("HBBI", code, yes, no, value)


def _prologue(other_architectures: int) -> bytes:
    return b"".join(
        [
            _step(_LOAD, _ARCHITECTURE),
            _step(_IF_EQUAL, _machine()[0], yes=1),
            _step(_RETURN, other_architectures),
            _step(_LOAD, _NUMBER),
            _step(_IF_AT_LEAST, _FIRST_X32_CALL, no=1),
            _step(_RETURN, other_architectures),
        ]
    )


def _only_socket_families(call: int) -> bytes:
    count = len(_SOCKET_FAMILIES)
    return b"".join(
        [
            _step(_IF_EQUAL, call, no=count + 3),
            _step(_LOAD, _FIRST_ARGUMENT),
            *(_step(_IF_EQUAL, family, yes=count - at) for at, family in enumerate(_SOCKET_FAMILIES)),
            _step(_RETURN, _ERRNO | errno.EAFNOSUPPORT),
            _step(_RETURN, _ALLOW),
        ]
    )


def _answer(calls: _Calls, code: int) -> bytes:
    return b"".join(_step(_IF_EQUAL, n, no=1) + _step(_RETURN, _ERRNO | code) for n in _numbers(calls))
