"""Looks at processes through /proc."""

from contextlib import suppress
from pathlib import Path


def _read(pid, name):
    with suppress(OSError):
        return Path(f"/proc/{pid}/{name}").read_bytes().decode(errors="replace")
    return ""


def _status(pid, field):
    lines = (line.split() for line in _read(pid, "status").splitlines())
    return next((words[1] for words in lines if words[0] == f"{field}:"), None)


def all_pids():
    return [int(entry.name) for entry in Path("/proc").glob("[0-9]*")]


def is_alive(pid):
    return _status(pid, "State") not in (None, "Z", "X")


def arguments(pid):
    return _read(pid, "cmdline").split("\0")


def children(pid):
    return [child for child in all_pids() if _status(child, "PPid") == str(pid) and is_alive(child)]


def mentioning(folder):
    """Live processes whose command line names this folder or something in it."""
    return [
        pid
        for pid in all_pids()
        if any(word.endswith(str(folder)) or f"{folder}/" in word for word in arguments(pid))
    ]


def memory_mb(pid):
    return int(_status(pid, "VmRSS")) / 1024


class MemoryGrowth:
    """`with MemoryGrowth(pid) as growth:` sets `growth.mb` to how far its peak rose within the block."""

    def __init__(self, pid):
        self.pid = pid

    def __enter__(self):
        Path(f"/proc/{self.pid}/clear_refs").write_text("5")  # Resets the peak.
        self._before = memory_mb(self.pid)
        return self

    def __exit__(self, *exception):
        self.mb = int(_status(self.pid, "VmHWM")) / 1024 - self._before
