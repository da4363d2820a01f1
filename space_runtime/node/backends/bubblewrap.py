"""Starting a program under bubblewrap, in a user namespace of its own."""

import asyncio
import fcntl
import json
import os
import subprocess
import sys
from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import BinaryIO

from space_runtime.host import namespaces
from space_runtime.node import processes
from space_runtime.node.backends import bwrap_entry
from space_runtime.node.backends.base import BackendError, Sandbox, Stdio, bare_environment

# When the node is the machine's root, a sandbox's root must not be. These ids lie above those that
# useradd and systemd hand out.
FIRST_SPARE_ID = 0x7000_0000

_START_SECONDS = 30


class Bubblewrap:
    def __init__(
        self, program: Path, id_map: str, *, keep_groups: bool = False, largest_file: int = -1
    ) -> None:
        self._terms = {"keep_groups": keep_groups, "largest_file": largest_file}
        self._sources = [str(program)]
        self._id_map = id_map

    def lend(self, path: Path) -> str:
        """The name under which bubblewrap can reach a file or folder of the node's."""
        self._sources.append(str(path))
        return bwrap_entry.staged(len(self._sources) - 1)

    async def start(
        self,
        sandbox: Sandbox,
        options: list[str],
        command: list[str],
        stdio: Stdio,
        *,
        max_processes: int,
        pass_fds: Sequence[int] = (),
    ) -> int:
        """Returns the id of the first process inside. It has no network, and only what `options` bind."""
        report = Path(sandbox.folder, "info")
        with ExitStack() as stack:
            info = stack.enter_context(open_report(report)).fileno()
            users = namespaces.open_user_namespace(self._id_map)
            stack.callback(os.close, users)
            argv = [
                *(bwrap_entry.staged(0), "--unshare-pid", "--unshare-net", "--unshare-ipc", "--unshare-uts"),
                *("--unshare-cgroup-try", "--as-pid-1", "--new-session", "--cap-drop", "ALL", "--clearenv"),
                *(*options, "--info-fd", str(info), "--chdir", "/"),
                *("--setenv", "SPACE_SANDBOX", sandbox.id, "--", *command),
            ]
            request = {"users": users, "sources": self._sources, "max_processes": max_processes}
            request |= self._terms
            entry = [sys.executable, "-I", "-S", bwrap_entry.__file__, json.dumps(request), *argv]
            try:
                await processes.run(
                    sandbox.cgroup.wrap(entry),
                    timeout=_START_SECONDS,
                    env=bare_environment(),
                    pass_fds=(info, users, *pass_fds),
                    **stdio._asdict(),
                )
            except (processes.ProgramFailed, subprocess.SubprocessError) as error:
                raise BackendError(f"bubblewrap did not start. {error}") from None
        return await first_process(report)


def open_report(path: Path) -> BinaryIO:
    """It stays locked until all who inherit it have closed it or ended.

    Looking for bubblewrap among the processes would miss it during `exec`, when it has no arguments.
    """
    file = path.open("wb")
    fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
    return file


async def first_process(report: Path) -> int:
    for _ in range(_START_SECONDS * 200):
        may_come = _is_locked(report)
        try:
            return int(json.loads(report.read_text())["child-pid"])
        except ValueError:
            if not may_come:
                break
            await asyncio.sleep(0.005)
    raise BackendError("bubblewrap did not start.")


def _is_locked(path: Path) -> bool:
    with path.open("rb") as file:
        try:
            fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
        except BlockingIOError:
            return True
    return False
