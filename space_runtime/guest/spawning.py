"""Starting a program without copying the guest, which on gVisor takes longer than starting bash.

No code of ours runs in such a child, so it has to inherit all that it needs. The guest takes that on for
the moment. Only its real ids change, and only in this thread, so its own rights stay as they are.
"""

import ctypes
import os
import resource
import signal
from collections.abc import Sequence
from contextlib import ExitStack, suppress

from space_runtime.host import libc

_UNCHANGED = -1
# The C library's own functions would change every thread.
_SETRESUID, _SETRESGID, _SETGROUPS = {"x86_64": (117, 119, 116), "aarch64": (147, 149, 159)}.get(
    os.uname().machine, (0, 0, 0)
)
# Elsewhere a copy is cheap, and only a copy can ask in time to be ended first when memory runs out.
_GVISOR = "#1 SMP Sun Jan 10 15:06:54 PST 2016"
AVAILABLE = bool(_SETRESUID) and os.uname().version == _GVISOR


def spawn(
    argv: Sequence[str],
    env: dict[str, str],
    cwd: str,
    stdio: Sequence[int],
    uid: int,
    groups: Sequence[int],
    limits: dict[int, int],
) -> int:
    """The first group is its own. After an error nothing has run."""
    with ExitStack() as undo:
        os.chdir(cwd)
        undo.callback(os.chdir, "/")
        if uid != os.getuid():
            _take_on(uid, groups, undo)
        for kind, limit in limits.items():
            usual = resource.getrlimit(kind)
            resource.setrlimit(kind, (limit, usual[1]))
            undo.callback(resource.setrlimit, kind, usual)
        pid = os.posix_spawn(
            argv[0],
            list(argv),
            env,
            file_actions=[(os.POSIX_SPAWN_DUP2, fd, standard) for standard, fd in enumerate(stdio)],
            resetids=True,
            setsid=True,
            setsigdef=(signal.SIGPIPE, signal.SIGXFSZ),
        )
        # The guest could never raise its own hard limits again, so those are lowered afterwards.
        for kind, limit in limits.items():
            with suppress(OSError, ValueError):
                resource.prlimit(pid, kind, (limit, limit))
        return pid


def _take_on(uid: int, groups: Sequence[int], undo: ExitStack) -> None:
    usual_groups = os.getgroups()
    _set_groups(groups)
    undo.callback(_set_groups, usual_groups)
    for call, wanted, usual in ((_SETRESGID, groups[0], os.getgid()), (_SETRESUID, uid, os.getuid())):
        libc.call("syscall", call, wanted, _UNCHANGED, _UNCHANGED)
        undo.callback(libc.call, "syscall", call, usual, _UNCHANGED, _UNCHANGED)


def _set_groups(groups: Sequence[int]) -> None:
    libc.call("syscall", _SETGROUPS, len(groups), (ctypes.c_uint32 * len(groups))(*groups))
