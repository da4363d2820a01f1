"""Become root of a private world, where mounts and file owners never touch the machine's own.

Enter or join before any thread starts: the kernel refuses both in a threaded process.
"""

import os
import subprocess
from pathlib import Path

from space_runtime.host import libc, seccomp
from space_runtime.host.identity import SANDBOX_IDS, Identity


def enter_new(identity: Identity, *, keep_groups: bool = False) -> None:
    """Move this process into a new mount namespace and, unless it is root, a new user namespace."""
    if identity.mode == "subordinate":
        _unshare_with_subordinate_ids(identity)
        if not keep_groups:
            os.setgroups([])
    elif identity.mode == "single":
        _unshare_with_one_id()
        seccomp.ignore_chown()
    enter_own_mounts()
    # Namespaces that are copied from this one then follow its unmounts, and keep nothing alive.
    libc.mount("none", "/", "none", libc.MS_REC | libc.MS_SHARED)


def enter_own_mounts() -> None:
    libc.call("unshare", libc.CLONE_NEWNS)
    libc.mount("none", "/", "none", libc.MS_REC | libc.MS_SLAVE)


def join(pid: int, identity: Identity) -> None:
    """Move this process into the namespaces that `enter_new` gave to another."""
    folder = os.getcwd()
    kinds = ["mnt"] if identity.mode == "root" else ["user", "mnt"]
    handles = [os.open(f"/proc/{pid}/ns/{kind}", os.O_RDONLY) for kind in kinds]
    for handle in handles:
        libc.call("setns", handle, 0)
        os.close(handle)
    os.chdir(folder)
    if identity.mode == "single":
        seccomp.ignore_chown()


def open_user_namespace(id_map: str) -> int:
    """A descriptor of a new user namespace below this one, with these lines as its user and group map."""
    with subprocess.Popen(
        ["cat"], stdin=subprocess.PIPE, preexec_fn=lambda: libc.call("unshare", libc.CLONE_NEWUSER)
    ) as holder:
        for table in ("uid_map", "gid_map"):
            Path(f"/proc/{holder.pid}/{table}").write_text(id_map)
        return os.open(f"/proc/{holder.pid}/ns/user", os.O_RDONLY)


def _unshare_with_one_id() -> None:
    uid, gid = os.geteuid(), os.getegid()
    libc.call("unshare", libc.CLONE_NEWUSER)
    Path("/proc/self/setgroups").write_text("deny")
    Path("/proc/self/uid_map").write_text(f"0 {uid} 1")
    Path("/proc/self/gid_map").write_text(f"0 {gid} 1")


def _unshare_with_subordinate_ids(identity: Identity) -> None:
    # The setuid helpers have to run outside the new namespace, after it exists.
    rest = SANDBOX_IDS - 1
    script = (
        f"read go && newuidmap {os.getpid()} 0 {os.geteuid()} 1 1 {identity.first_uid} {rest}"
        f" && newgidmap {os.getpid()} 0 {os.getegid()} 1 1 {identity.first_gid} {rest}"
    )
    with subprocess.Popen(["/bin/sh", "-c", script], stdin=subprocess.PIPE, stderr=subprocess.PIPE) as mapper:
        libc.call("unshare", libc.CLONE_NEWUSER)
        _, complaint = mapper.communicate(b"\n")
    if mapper.returncode:
        raise OSError(f"Subordinate ids could not be mapped: {complaint.decode(errors='replace').strip()}")
