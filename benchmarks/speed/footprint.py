"""What a set of processes takes from the machine, as /proc tells it."""

import os
from collections import defaultdict
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from tests.support.processes import all_pids


def _stat(pid: int) -> list[str]:
    """From the state on. Empty once it has gone."""
    with suppress(OSError):
        return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    return []


def with_descendants(pids: Iterable[int]) -> list[int]:
    children = defaultdict(list)
    for pid in all_pids():
        if fields := _stat(pid):
            children[int(fields[1])].append(pid)
    found = list(pids)
    for pid in found:
        found += children.pop(pid, [])
    return list(dict.fromkeys(found))


def cpu_seconds(pids: Iterable[int]) -> float:
    """With that of the children which they have waited for."""
    return sum(int(ticks) for pid in pids for ticks in _stat(pid)[11:15]) / os.sysconf("SC_CLK_TCK")


def memory_bytes(pids: Iterable[int]) -> int:
    """Shared pages count once. A sandbox's memory is a nameless file, which counts whether mapped or not."""
    mapped, nameless = 0, {}
    for pid in pids:
        with suppress(OSError):
            mapped += _kilobytes(f"/proc/{pid}/smaps_rollup", "Pss_Anon:", "Pss_File:")
            mapped += _kilobytes(f"/proc/{pid}/status", "VmPTE:")
            for handle in Path(f"/proc/{pid}/fd").iterdir():
                with suppress(OSError):
                    if os.readlink(handle).startswith("/memfd:"):
                        status = handle.stat()
                        nameless[status.st_ino] = status.st_blocks * 512
    return mapped + sum(nameless.values())


def available_bytes() -> int:
    return _kilobytes("/proc/meminfo", "MemAvailable:")


def _kilobytes(path: str, *fields: str) -> int:
    rows = Path(path).read_text().splitlines()
    return sum(int(row.split()[1]) * 1024 for row in rows if row.startswith(fields))
