"""An unprivileged container, whose own root holds the session's files."""

import asyncio
import os
import re
import signal
from contextlib import suppress
from pathlib import Path

from space_runtime.guest import procfs
from space_runtime.guest.deputy import Deputy
from space_runtime.guest.layer.scanner import Source
from space_runtime.guest.quarters import Quarters, counters
from space_runtime.wire import Message

_STOPPED = b"TtZX"


class Container(Quarters):
    def __init__(self) -> None:
        self._stopped_before: set[int] | None = None
        self._spent_when_held = 0
        unified = Path("/sys/fs/cgroup/memory.events").exists()
        self._cgroup = Path("/sys/fs/cgroup" if unified else "/sys/fs/cgroup/memory")
        self._events = "memory.events" if unified else "memory.oom_control"

    def deputy(self) -> Deputy:
        rows = Path("/proc/self/mountinfo").read_bytes().splitlines()
        mounts = {
            re.sub(rb"\\(\d{3})", lambda code: bytes([int(code[1], 8)]), row.split()[4]) for row in rows
        }
        skipped = frozenset(path[1:] for path in mounts - {b"/"})
        return Deputy(self, Source(os.open("/", os.O_RDONLY), is_upper=False, skipped=skipped))

    def limit(self, max_processes: int) -> None:
        """The kernel would count the processes of every pod on the machine that has the same user id."""

    async def hold(self) -> None:
        # Jobs that their owner stopped with Ctrl-Z must still be stopped afterwards.
        if self._stopped_before is None:
            self._stopped_before = {pid for pid in procfs.pids() if _states(pid) == b"T" * len(_states(pid))}
        while running := [pid for pid in _parents_first() if not _is_stopped(pid)]:
            for pid in running:
                # One at a time, so that no shell sees its job stop.
                while not _is_stopped(pid):
                    with suppress(ProcessLookupError):
                        os.kill(pid, signal.SIGSTOP)
                    await asyncio.sleep(0.001)
        self._spent_when_held = _spent()

    def release(self, order: Message) -> None:
        if self._stopped_before is not None:
            for pid in reversed(_parents_first()):
                if pid not in self._stopped_before:
                    with suppress(ProcessLookupError):
                        os.kill(pid, signal.SIGCONT)
        self._stopped_before = None

    def all_stopped(self) -> bool:
        """A program can have a timer send it SIGCONT."""
        return self._spent_when_held == _spent() and all(map(_is_stopped, procfs.pids()))

    def usage(self) -> Message:
        held = counters(self._cgroup / "memory.stat")
        return {"memory_bytes": held.get("anon", held.get("rss", 0)) + held.get("shmem", 0)}

    def out_of_memory_kills(self) -> int:
        return counters(self._cgroup / self._events).get("oom_kill", 0)


def _spent() -> int:
    return sum(process.cpu_ticks for process in procfs.table())


def _parents_first() -> list[int]:
    below: dict[int, list[int]] = {}
    table = procfs.table()
    known = {process.pid for process in table}
    for process in table:
        below.setdefault(process.parent if process.parent in known else 0, []).append(process.pid)
    ordered = below.pop(0, [])
    for pid in ordered:
        ordered += below.pop(pid, [])
    return ordered


def _states(pid: int) -> bytes:
    found = b""
    with suppress(OSError):
        for thread in os.listdir(f"/proc/{pid}/task"):
            with suppress(OSError):
                found += Path(f"/proc/{pid}/task/{thread}/stat").read_bytes().rpartition(b") ")[2][:1]
    return found


def _is_stopped(pid: int) -> bool:
    if (states := _states(pid).translate(None, _STOPPED)) != b"D":
        return not states
    # A parent in vfork can't stop until its child moves on, and that one may have been stopped already.
    table = procfs.table()
    size = next((process.resident_pages for process in table if process.pid == pid), None)
    return any((child.parent, child.resident_pages) == (pid, size) for child in table)
