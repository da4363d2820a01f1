"""What /proc says about the sandbox's processes."""

import os
import resource
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple, TypeVar

from space_runtime.host import libc

T = TypeVar("T")

TICKS_PER_SECOND = 100

_DELETED = " (deleted)"
_IN_MEMORY = ("/tmp/", "/dev/", "/run/", "/proc/", "/memfd:", "/SYSV", "/[")


class Process(NamedTuple):
    pid: int
    name: str
    ended: bool
    parent: int
    session: int
    cpu_ticks: int
    threads: int
    resident_pages: int


def pids() -> list[int]:
    """Every process but the guest."""
    return [int(name) for name in os.listdir("/proc") if name.isdigit() and int(name) != os.getpid()]


def read(pid: int) -> Process | None:
    try:
        head, _, tail = Path(f"/proc/{pid}/stat").read_bytes().rpartition(b")")
        fields = tail.split()
        threads = int(fields[17])
        return Process(
            pid=pid,
            name=os.fsdecode(head.partition(b"(")[2]),
            ended=fields[0] in b"ZX" and threads <= 1,
            parent=int(fields[1]),
            session=int(fields[3]),
            cpu_ticks=sum(map(int, fields[11:15])),
            threads=max(threads, 1),
            resident_pages=int(fields[21]),
        )
    except (OSError, IndexError, ValueError):
        return None


def table() -> list[Process]:
    return [process for pid in pids() if (process := read(pid))]


def tag_of(pid: int) -> int | None:
    """See `children.Launch.tag`. A process that was only just started has it as its soft limit alone."""
    try:
        soft, hard = resource.prlimit(pid, resource.RLIMIT_RSS)
        return soft if hard == resource.RLIM_INFINITY else hard
    except PermissionError:
        # Asking for another user's limits takes a capability that the guest lacks.
        with suppress(OSError):
            for line in Path(f"/proc/{pid}/limits").read_text().splitlines():
                if line.startswith("Max resident set"):
                    return next((int(limit) for limit in line.split()[4:2:-1] if limit.isdigit()), None)
    except OSError:
        pass
    return None


def link(pid: int, name: str) -> str:
    return _inspect(pid, lambda: os.readlink(f"/proc/{pid}/{name}")) or ""


def mappings(pid: int) -> Iterator[tuple[bytes, bytes]]:
    """The rights and path of each."""
    for row in (_inspect(pid, Path(f"/proc/{pid}/maps").read_bytes) or b"").split(b"\n"):
        if len(fields := row.split(None, 5)) == 6:
            yield fields[1], fields[5].replace(b"\\012", b"\n")


def writable_mappings() -> Iterator[bytes]:
    """Files that some process can change by writing to its memory."""
    for pid in pids():
        yield from (path for rights, path in mappings(pid) if rights[1::2] == b"ws" and path[:1] == b"/")


def _inspect(pid: int, look: Callable[[], T]) -> T | None:
    """A pod's root may not look into others' processes, but it may take on their owner's ids to do so."""
    with suppress(OSError):
        with suppress(PermissionError):
            return look()
        status = os.stat(f"/proc/{pid}")
        libc.call("setfsgid", status.st_gid)
        libc.call("setfsuid", status.st_uid)
        try:
            return look()
        finally:
            libc.call("setfsuid", os.geteuid())
            libc.call("setfsgid", os.getegid())
    return None


def command_line(pid: int) -> str:
    with suppress(OSError), open(f"/proc/{pid}/cmdline", "rb") as file:
        return file.read(1000).rstrip(b"\0").replace(b"\0", b" ").decode(errors="replace")
    return ""


def owner(pid: int) -> int:
    with suppress(OSError):
        return os.stat(f"/proc/{pid}").st_uid
    return 0


def bytes_written(pid: int) -> int:
    for line in (_inspect(pid, Path(f"/proc/{pid}/io").read_text) or "").splitlines():
        if line.startswith("wchar:"):
            return int(line.split()[1])
    return 0


def held_paths(pid: int) -> Iterator[str]:
    """What a process runs, works in, has open or has mapped."""
    yield link(pid, "exe")
    yield link(pid, "cwd")
    with suppress(OSError):
        for number in os.listdir(f"/proc/{pid}/fd"):
            yield link(pid, f"fd/{number}")
    yield from (os.fsdecode(path) for _, path in mappings(pid))


def is_held(path: str) -> bool:
    return any(path in held_paths(pid) for pid in pids())


def deleted_but_held() -> Iterator[tuple[Process, str]]:
    """Files that are gone from the disk yet still in use. gVisor can't save memory while there is one."""
    for process in table():
        for path in dict.fromkeys(held_paths(process.pid)):
            if path.startswith("/") and path.endswith(_DELETED) and not path.startswith(_IN_MEMORY):
                yield process, path.removesuffix(_DELETED)
