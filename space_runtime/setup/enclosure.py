"""Runs a function with a folder as its root, so that no path or link in there can reach the machine."""

import contextlib
import os
import signal
import socket
import sys
from collections.abc import Callable, Mapping
from pathlib import Path

from space_runtime.furnishing import HOSTNAME
from space_runtime.host import libc, namespaces

_CLONE_NEWUTS, _CLONE_NEWPID = 0x04000000, 0x20000000
_PR_SET_PDEATHSIG = 1
_DEVICES = ("null", "zero", "full", "random", "urandom")
_ENVIRONMENT = {
    "PATH": "/usr/sbin:/usr/bin:/sbin:/bin:/usr/local/bin",
    "HOME": "/root",
    "LC_ALL": "C.UTF-8",
    "DEBIAN_FRONTEND": "noninteractive",
}


def die_with_parent() -> None:
    libc.prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)


def run_enclosed(root: Path, work: Callable[[], None], lent: Mapping[str, Path] | None = None) -> None:
    """Call `work` in a child, whose mounts and processes end with it. It can import nothing new.

    `lent` maps top-level names in the root to folders that appear there meanwhile. The caller is root of its
    namespaces and has no threads.
    """
    lent = lent or {}
    for name in ("dev", "proc", *lent):
        if (root / name).is_symlink():
            (root / name).unlink()
        (root / name).mkdir(exist_ok=True)

    def as_first_process() -> None:
        _mount(root, lent)
        os.chroot(root)
        os.chdir("/")
        os.environ.clear()
        os.environ.update(_ENVIRONMENT)
        work()

    def in_new_namespaces() -> None:
        namespaces.enter_own_mounts()
        libc.call("unshare", _CLONE_NEWPID | _CLONE_NEWUTS)
        socket.sethostname(HOSTNAME)
        _in_child(as_first_process)

    try:
        _in_child(in_new_namespaces)
    finally:
        for name in lent:
            (root / name).rmdir()


def _mount(root: Path, lent: Mapping[str, Path]) -> None:
    libc.mount("tmpfs", root / "dev", "tmpfs", options="mode=755")
    for name in _DEVICES:
        (root / "dev" / name).touch()
        libc.mount(f"/dev/{name}", root / "dev" / name, "none", libc.MS_BIND)
    (root / "dev/fd").symlink_to("/proc/self/fd")
    for number, name in enumerate(("stdin", "stdout", "stderr")):
        (root / "dev" / name).symlink_to(f"fd/{number}")
    # Containers often refuse a new /proc, and the packages manage without.
    with contextlib.suppress(PermissionError):
        libc.mount("proc", root / "proc", "proc")
    for name, folder in lent.items():
        libc.mount(str(folder), root / name, "none", libc.MS_BIND)


def _in_child(work: Callable[[], None]) -> None:
    """What the child raises is raised here as ChildProcessError, with the same words."""
    sys.stdout.flush()
    from_child, to_parent = os.pipe()
    if (child := os.fork()) == 0:
        try:
            die_with_parent()
            work()
            os._exit(0)
        except BaseException as error:
            os.write(to_parent, str(error).encode(errors="replace")[:2000])
        finally:
            os._exit(1)
    os.close(to_parent)
    with open(from_child, "rb") as pipe:
        complaint = pipe.read().decode(errors="replace")
    if status := os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]):
        raise ChildProcessError(complaint or f"A step ended with status {status}.")
