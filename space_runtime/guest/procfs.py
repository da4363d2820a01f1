"""What /proc says about the sandbox's processes."""

import os
import resource
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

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
    """See `children.Launch.tag`."""
    try:
        return resource.prlimit(pid, resource.RLIMIT_RSS)[1]
    except PermissionError:
        # Asking for another user's limits takes a capability that the guest lacks.
        with suppress(OSError):
            for line in Path(f"/proc/{pid}/limits").read_text().splitlines():
                if line.startswith("Max resident set") and (limit := line.split()[4]).isdigit():
                    return int(limit)
    except OSError:
        pass
    return None


def link(pid: int, name: str) -> str:
    try:
        return os.readlink(f"/proc/{pid}/{name}")
    except OSError:
        return ""


def command_line(pid: int) -> str:
    with suppress(OSError), open(f"/proc/{pid}/cmdline", "rb") as file:
        return file.read(1000).rstrip(b"\0").replace(b"\0", b" ").decode(errors="replace")
    return ""


def owner(pid: int) -> int:
    with suppress(OSError):
        return os.stat(f"/proc/{pid}").st_uid
    return 0


def bytes_written(pid: int) -> int:
    with suppress(OSError):
        for line in Path(f"/proc/{pid}/io").read_text().splitlines():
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
        for line in Path(f"/proc/{pid}/maps").read_bytes().splitlines():
            yield os.fsdecode(b"".join(line.split(None, 5)[5:]))


def is_held(path: str) -> bool:
    return any(path in held_paths(pid) for pid in pids())


def deleted_but_held() -> Iterator[tuple[Process, str]]:
    """Files that are gone from the disk yet still in use. gVisor can't save memory while there is one."""
    for process in table():
        for path in dict.fromkeys(held_paths(process.pid)):
            if path.startswith("/") and path.endswith(_DELETED) and not path.startswith(_IN_MEMORY):
                yield process, path.removesuffix(_DELETED)
