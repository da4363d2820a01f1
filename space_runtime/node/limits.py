"""What one sandbox may use."""

from dataclasses import dataclass, fields
from typing import Any, Self

MIB = 1024 * 1024


@dataclass(frozen=True)
class Limits:
    memory_mb: int
    cpus: float
    processes: int
    disk_mb: int

    @classmethod
    def from_spec(cls, limits: dict[str, Any]) -> Self:
        return cls(**{field.name: limits[field.name] for field in fields(cls)})

    @property
    def tmp_bytes(self) -> int:
        """Ending a process frees no file in memory, so together these get less than all of it."""
        return self.memory_mb * MIB // 2

    @property
    def shm_bytes(self) -> int:
        return self.memory_mb * MIB // 4

    @property
    def run_bytes(self) -> int:
        return self.memory_mb * MIB // 32

    @property
    def guest_processes(self) -> int:
        """The guest's own allowance, so that it can still work when the user's is spent."""
        return self.processes + 64
