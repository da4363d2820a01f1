"""Runs as a program: becomes root of a sandbox's own user namespace, then starts bubblewrap and leaves.

That root may be unable to walk the data folder or the cache, so what it needs is first bound elsewhere.
"""

import contextlib
import json
import os
import resource
import stat
import sys

_STAGE = "/tmp"


def staged(index: int) -> str:
    return f"{_STAGE}/{index}"


def _copy_device(number: int, place: str) -> bool:
    """The machine's root lends a device to an id that has no right to the original. Others can't."""
    try:
        os.mknod(place, stat.S_IFCHR, number)
    except PermissionError:
        return False
    os.chmod(place, 0o666)
    return True


def _main() -> None:
    # The node starts this file by its path, in an interpreter that ignores the environment.
    sys.path.insert(0, os.path.normpath(os.path.join(__file__, "../../../..")))
    from space_runtime.host import libc, namespaces

    request, argv = json.loads(sys.argv[1]), sys.argv[2:]
    namespaces.enter_own_mounts()
    handles = [os.open(source, os.O_PATH) for source in request["sources"]]
    libc.mount("stage", _STAGE, "tmpfs", options="mode=755")
    for index, handle in enumerate(handles):
        source = f"/proc/self/fd/{handle}"
        if os.path.isdir(source):
            os.mkdir(staged(index))
        elif stat.S_ISCHR((status := os.stat(source)).st_mode) and _copy_device(
            status.st_rdev, staged(index)
        ):
            continue
        else:
            os.close(os.open(staged(index), os.O_CREAT))
        libc.mount(source, staged(index), "none", libc.MS_BIND)
    os.chdir("/")
    libc.call("setns", request["users"], libc.CLONE_NEWUSER)
    os.close(request["users"])
    with open("/proc/self/setgroups") as permission:
        if permission.read().strip() == "allow" and not request["keep_groups"]:
            os.setgroups([])
    os.setresgid(0, 0, 0)
    os.setresuid(0, 0, 0)
    allowed = resource.getrlimit(resource.RLIMIT_NPROC)[1]
    limit = request["max_processes"] if allowed < 0 else min(allowed, request["max_processes"])
    resource.setrlimit(resource.RLIMIT_NPROC, (limit, limit))
    if (largest := request["largest_file"]) >= 0:
        with contextlib.suppress(ValueError):  # The node's own limit is lower.
            resource.setrlimit(resource.RLIMIT_FSIZE, (largest, largest))
    if os.fork() == 0:
        os.execv(argv[0], argv)


if __name__ == "__main__":
    _main()
