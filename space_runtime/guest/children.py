"""Starting, reaping and ending processes."""

import asyncio
import errno
import fcntl
import itertools
import os
import resource
import signal
import termios
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import NoReturn

from space_runtime.guest import procfs, spawning
from space_runtime.guest.account import Account
from space_runtime.guest.quarters import Quarters
from space_runtime.wire import WireError

_FIRST_TAG = 1 << 50


@dataclass(frozen=True)
class Launch:
    argv: Sequence[str]
    env: dict[str, str]
    cwd: str
    stdio: Sequence[int]
    uid: int
    gid: int
    # Marks a whole process tree. It is kept in RLIMIT_RSS, which no kernel enforces and which,
    # unlike a session or an environment variable, survives setsid, double forks and `env -i`.
    tag: int
    on_terminal: bool = False
    groups: Sequence[int] = ()


class Children:
    def __init__(self, account: Account, quarters: Quarters) -> None:
        self.quarters = quarters
        self._account = account
        self._exits: dict[int, asyncio.Future[int]] = {}
        self._tags = itertools.count(_FIRST_TAG, 4096)

    def start_reaping(self) -> None:
        asyncio.get_running_loop().add_signal_handler(signal.SIGCHLD, self._reap)

    def new_tag(self) -> int:
        return next(self._tags)

    def spawn(self, launch: Launch) -> tuple[int, asyncio.Future[int]]:
        """Return the process id and its future exit code. Shield that future when awaiting it."""
        if not os.path.isdir(launch.cwd):
            raise WireError("invalid", f"cwd: {launch.cwd} is not a folder.")
        pid = self._spawn_without_a_copy(launch) or self._fork(launch)
        self._exits[pid] = asyncio.get_running_loop().create_future()
        return pid, self._exits[pid]

    def _spawn_without_a_copy(self, launch: Launch) -> int | None:
        """If that fails, a fork says why, or gets past a limit on processes that is already reached."""
        if not spawning.AVAILABLE or type(self.quarters) is not Quarters or launch.on_terminal:
            return None
        limits = {resource.RLIMIT_RSS: launch.tag, resource.RLIMIT_NPROC: self._account.max_processes}
        with suppress(Exception):
            if len(launch.stdio) == 3 and launch.argv[0].startswith("/"):
                who = launch.uid, [launch.gid, *launch.groups]
                return spawning.spawn(launch.argv, launch.env, launch.cwd, launch.stdio, *who, limits)
        return None

    def _fork(self, launch: Launch) -> int:
        try:
            pid = os.fork()
        except OSError as error:
            if error.errno != errno.EAGAIN:
                raise
            limit = self._account.max_processes
            raise WireError("process_limit", f"The session is at its limit of {limit} processes.") from None
        if pid == 0:
            _become(launch, self.quarters, self._account.max_processes)
        return pid

    async def kill_tree(self, tag: int, leader: int) -> None:
        """Return once nothing that carries the tag is left."""
        if leader in self._exits:
            # It may not have tagged itself yet.
            send_signal(leader, signal.SIGKILL)
        stopped: set[int] = set()
        while alive := {pid for pid in procfs.pids() if procfs.tag_of(pid) == tag and _is_alive(pid)}:
            # Stop them all first: each kill would give a runaway loop room to fork again.
            if running := alive - stopped:
                stopped |= running
                for pid in running:
                    send_signal(pid, signal.SIGSTOP)
                await asyncio.sleep(0)
            else:
                for pid in alive:
                    send_signal(pid, signal.SIGKILL)
                await asyncio.sleep(0.01)

    def _reap(self) -> None:
        with suppress(ChildProcessError):
            while (ended := os.waitpid(-1, os.WNOHANG))[0]:
                if exit_code := self._exits.pop(ended[0], None):
                    code = os.waitstatus_to_exitcode(ended[1])
                    exit_code.set_result(code if code >= 0 else 128 - code)


def send_signal(pid: int, number: int) -> None:
    with suppress(ProcessLookupError):
        os.kill(pid, number)


def _is_alive(pid: int) -> bool:
    process = procfs.read(pid)
    return process is not None and not process.ended


def _become(launch: Launch, quarters: Quarters, max_processes: int) -> NoReturn:
    try:
        signal.set_wakeup_fd(-1)
        for number in signal.valid_signals():
            if signal.getsignal(number) not in (signal.SIG_DFL, None):
                signal.signal(number, signal.SIG_DFL)
        resource.setrlimit(resource.RLIMIT_RSS, (launch.tag, launch.tag))
        quarters.admit()
        os.setsid()
        # Moved out of the way first, since one of them may have a number that another is to get.
        sources = [fcntl.fcntl(fd, fcntl.F_DUPFD_CLOEXEC, len(launch.stdio)) for fd in launch.stdio]
        for standard, source in enumerate(sources):
            os.dup2(source, standard)
        if launch.on_terminal:
            fcntl.ioctl(0, termios.TIOCSCTTY, 0)
        # When memory runs out, anything should go before the guest does.
        with suppress(OSError), open("/proc/self/oom_score_adj", "w") as score:
            score.write("1000")
        os.chdir(launch.cwd)
        if launch.uid != os.getuid():
            with suppress(PermissionError):
                os.setgroups([launch.gid, *launch.groups])
            os.setgid(launch.gid)
            os.setuid(launch.uid)
        # Set last, so that a session at its limit can still start the shell that cleans up.
        quarters.limit(max_processes)
        os.execvpe(launch.argv[0], list(launch.argv), launch.env)
    except BaseException as error:
        missing = isinstance(error, FileNotFoundError)
        reason = "command not found" if missing else getattr(error, "strerror", None) or error
        os.write(2, os.fsencode(f"{launch.argv[0]}: {reason}\n"))
        os._exit(127 if missing else 126)
    finally:
        os._exit(126)
