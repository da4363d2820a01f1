"""Sandboxes' processes as the host sees them, and the programs that the node runs."""

import asyncio
import os
import signal
import stat
import subprocess
import tempfile
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any


class ProgramFailed(Exception):
    pass


async def run(
    argv: Sequence[str | Path], *, timeout: float, confine: Callable[[], None] | None = None, **options: Any
) -> None:
    """Run a program to its end. It has a session of its own, so it finishes even if the node doesn't.

    `confine` sets what the program inherits from a thread, such as a filter of system calls.
    """
    with tempfile.TemporaryFile() as complaints:
        options = {"stdin": subprocess.DEVNULL, "stdout": subprocess.DEVNULL, "stderr": complaints, **options}
        start = partial(subprocess.Popen, argv, start_new_session=True, **options)
        if confine:
            # Popen's own hook would copy the node's whole address space.
            with ThreadPoolExecutor(1) as thread:
                thread.submit(confine).result()
                child = thread.submit(start).result()
        else:
            child = start()
        try:
            await asyncio.wait_for(exited(child.pid), timeout)
        except TimeoutError:
            raise ProgramFailed(f"It did not finish within {timeout:g} seconds.") from None
        finally:
            child.kill()
            child.wait()
        if child.returncode:
            complaints.seek(0)
            text = complaints.read(600).decode(errors="replace").strip()
            raise ProgramFailed(text or f"It ended with status {child.returncode}.")


async def exited(pid: int) -> None:
    """Works for any process, not only a child."""
    try:
        handle = os.pidfd_open(pid)
    except ProcessLookupError:
        return
    loop, event = asyncio.get_running_loop(), asyncio.Event()
    loop.add_reader(handle, event.set)
    try:
        await event.wait()
    finally:
        loop.remove_reader(handle)
        os.close(handle)


def _stat_fields(pid: int) -> list[bytes]:
    try:
        return Path(f"/proc/{pid}/stat").read_bytes().rpartition(b")")[2].split()
    except OSError:
        return []


def state(pid: int) -> str:
    """The kernel's letter for a process, or X for one that is gone."""
    fields = _stat_fields(pid)
    return fields[0].decode() if fields else "X"


def cpu_ticks(pid: int) -> int:
    return sum(map(int, _stat_fields(pid)[11:15]))


def birth(pid: int) -> str | None:
    """Tells a live process from a later one with the same id, across reboots too."""
    fields = _stat_fields(pid)
    if not fields or fields[0] in (b"Z", b"X"):
        return None
    return f"{Path('/proc/sys/kernel/random/boot_id').read_text().strip()}:{int(fields[19])}"


def is_no_younger(pid: int, other_birth: str) -> bool:
    boot, _, ticks = (birth(pid) or "").partition(":")
    other_boot, _, other_ticks = other_birth.partition(":")
    return boot == other_boot and int(ticks) <= int(other_ticks)


def has_argument(pid: int, marker: str) -> bool:
    try:
        return marker.encode() in Path(f"/proc/{pid}/cmdline").read_bytes().split(b"\0")
    except OSError:
        return False


def with_argument(marker: str) -> list[int]:
    """Finds a sandbox's processes even if the node died before it could note their ids."""
    return [pid for pid in map(int, filter(str.isdigit, os.listdir("/proc"))) if has_argument(pid, marker)]


def children(pid: int) -> list[int]:
    found: list[int] = []
    with suppress(OSError):
        for thread in os.listdir(f"/proc/{pid}/task"):
            with suppress(OSError):
                found += map(int, Path(f"/proc/{pid}/task/{thread}/children").read_bytes().split())
    return found


def family(pid: int) -> list[int]:
    """A process and its descendants, parents first."""
    found = [pid]
    for member in found:
        found += children(member)
    return found


def send(pids: Iterable[int], number: int) -> None:
    for pid in pids:
        with suppress(ProcessLookupError):
            os.kill(pid, number)


async def kill(pids: Sequence[int]) -> None:
    """Return once they have ended. The first of a pid namespace ends only after all the rest of it."""
    send(pids, signal.SIGKILL)
    for pid in pids:
        await exited(pid)


def memory_fields(pid: int, table: str, *names: str) -> int:
    """The sum, in bytes, of some rows of /proc/PID/status or smaps_rollup."""
    try:
        rows = [line.split() for line in Path(f"/proc/{pid}/{table}").read_text("latin-1").split("\n")]
    except OSError:
        return 0
    return sum(int(row[1]) * 1024 for row in rows if len(row) == 3 and row[0].rstrip(":") in names)


def nameless_files(pids: Iterable[int]) -> Iterator[tuple[str, int]]:
    """The former name and size of each open file that no folder holds: deleted ones, and memfds."""
    seen = set()
    for pid in pids:
        with suppress(OSError):
            for number in os.listdir(f"/proc/{pid}/fd"):
                with suppress(OSError):
                    status = os.stat(handle := f"/proc/{pid}/fd/{number}")
                    key = status.st_dev, status.st_ino
                    if stat.S_ISREG(status.st_mode) and status.st_nlink == 0 and key not in seen:
                        seen.add(key)
                        yield os.readlink(handle), status.st_blocks * 512


async def kill_with_children(tops: Sequence[int]) -> None:
    # Stopped first, so that none starts a child that we would not find.
    send(tops, signal.SIGSTOP)
    await kill([pid for top in tops for pid in (*children(top), top)])
