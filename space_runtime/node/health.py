"""How loaded this machine is."""

import os
import shutil
from contextlib import suppress
from pathlib import Path

from space_runtime.node.limits import MIB
from space_runtime.wire import Message


def measure(folder: Path, sandboxes: int) -> Message:
    memory: dict[str, int] = {}
    with suppress(OSError):
        rows = (line.split() for line in Path("/proc/meminfo").read_text().splitlines())
        memory = {row[0]: int(row[1]) // 1024 for row in rows}
    disk = shutil.disk_usage(folder)
    return {
        "cpus": os.cpu_count() or 1,
        "load": round(os.getloadavg()[0], 2),
        "memory_total_mb": memory.get("MemTotal:", 0),
        "memory_available_mb": memory.get("MemAvailable:", 0),
        "disk_total_mb": disk.total // MIB,
        "disk_free_mb": disk.free // MIB,
        "sandboxes": sandboxes,
    }
