"""Kernel-enforced limits on memory, CPU and tasks, in cgroup v1 or v2.

Only groups of our own are made and changed: the machine's are never reconfigured.
"""

import asyncio
import os
import signal
import subprocess
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from space_runtime.node import processes

_CONTROLLERS = ("memory", "cpu", "pids")
_PERIOD_MICROSECONDS = 100_000
_ROOT = Path("/sys/fs/cgroup")


@dataclass(frozen=True)
class Cgroup:
    """A folder for each controller that is available. In v2 they are one and the same."""

    folders: dict[str, str] = field(default_factory=dict)
    unified: bool = False

    def child(self, name: str) -> "Cgroup":
        return Cgroup({kind: f"{folder}/{name}" for kind, folder in self.folders.items()}, self.unified)

    def create(self, *, memory_bytes: int, tasks: int) -> None:
        for folder in self._distinct():
            os.makedirs(folder, exist_ok=True)
        self._write("memory", "memory.max" if self.unified else "memory.limit_in_bytes", memory_bytes)
        # These files exist only where the kernel accounts for swap.
        with suppress(OSError):
            if self.unified:
                self._write("memory", "memory.swap.max", 0)
            else:
                self._write("memory", "memory.memsw.limit_in_bytes", memory_bytes)
        self._write("pids", "pids.max", tasks)

    def limit_cpu(self, cpus: float | None) -> None:
        quota = round(cpus * _PERIOD_MICROSECONDS) if cpus else None
        if self.unified:
            self._write("cpu", "cpu.max", f"{quota or 'max'} {_PERIOD_MICROSECONDS}")
            return
        try:
            self._write("cpu", "cpu.cfs_quota_us", quota or -1)
        except OSError:
            # v1 refuses more than the parent has, and then the parent's quota is the tighter one.
            self._write("cpu", "cpu.cfs_quota_us", -1)

    def wrap(self, argv: list[str]) -> list[str]:
        """A command that joins this group before it runs, so that nothing starts outside it."""
        # Joining as a thread skips a machine-wide lock, which v1 allows.
        entries = [f"{folder}/{'cgroup.procs' if self.unified else 'tasks'}" for folder in self._distinct()]
        script = 'while [ "$1" != -- ]; do echo 0 > "$1" || exit; shift; done; shift; exec "$@"'
        return ["/bin/sh", "-c", script, "sh", *entries, "--", *argv] if entries else argv

    def out_of_memory_kills(self) -> int:
        return self._count("memory", "memory.events" if self.unified else "memory.oom_control", "oom_kill")

    def throttled_periods(self) -> int:
        return self._count("cpu", "cpu.stat", "nr_throttled")

    def refused_forks(self) -> int:
        return self._count("pids", "pids.events", "max")

    async def remove(self) -> None:
        """Ends what is still in it: a search by arguments misses a process during `exec`."""
        for folder in self._distinct():
            # Killed processes leave their group a moment after they end.
            for _ in range(2500):
                with suppress(OSError):
                    os.rmdir(folder)
                if not os.path.exists(folder):
                    break
                processes.send(_members(folder), signal.SIGKILL)
                await asyncio.sleep(0.002)

    def _distinct(self) -> list[str]:
        return list(dict.fromkeys(self.folders.values()))

    def _write(self, controller: str, name: str, value: object) -> None:
        if controller in self.folders:
            Path(self.folders[controller], name).write_text(str(value))

    def _count(self, controller: str, name: str, key: str) -> int:
        with suppress(KeyError, OSError):
            rows = dict(
                line.split() for line in Path(self.folders[controller], name).read_text().splitlines()
            )
            return int(rows[key])
        return 0


def _members(folder: str) -> list[int]:
    with suppress(OSError):
        # One in another pid namespace is listed as 0, which to `kill` means the node's own process group.
        return [pid for pid in map(int, Path(folder, "cgroup.procs").read_text().split()) if pid > 0]
    return []


async def find_parent() -> Cgroup:
    """Where this user can really make groups and move processes into them; perhaps nowhere."""
    own = {}
    with suppress(OSError):
        for line in Path("/proc/self/cgroup").read_text().splitlines():
            _, kinds, path = line.split(":", 2)
            own.update(dict.fromkeys(kinds.split(","), path.lstrip("/")))
    if (_ROOT / "cgroup.controllers").exists():
        for parent in unified_parents(_ROOT, own.get("", "")):
            if await _usable(parent):
                return parent
        return Cgroup()
    folders = {kind: str((_ROOT / kind / own[kind]).resolve()) for kind in _CONTROLLERS if kind in own}
    return Cgroup({kind: path for kind, path in folders.items() if await _usable(Cgroup({kind: path}))})


def unified_parents(root: Path, own: str) -> list[Cgroup]:
    """A v2 group with processes can't have limited children, so look up: most controllers, then nearest."""
    found = []
    for part in [Path(own), *Path(own).parents]:
        with suppress(OSError):
            offered = (root / part / "cgroup.subtree_control").read_text().split()
            if folders := {kind: str(root / part) for kind in _CONTROLLERS if kind in offered}:
                found.append(Cgroup(folders, unified=True))
    return sorted(found, key=lambda parent: -len(parent.folders))


async def _usable(parent: Cgroup) -> bool:
    if not all(os.access(folder, os.W_OK) for folder in parent.folders.values()):
        return False
    trial = parent.child(f"space-trial-{os.urandom(8).hex()}")
    try:
        trial.create(memory_bytes=1 << 28, tasks=16)
        trial.limit_cpu(1)
        return subprocess.run(trial.wrap(["true"]), stderr=subprocess.DEVNULL).returncode == 0
    except OSError:
        return False
    finally:
        await trial.remove()
