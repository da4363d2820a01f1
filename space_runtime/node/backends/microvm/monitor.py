"""What the backend asks of a virtual machine monitor."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from pathlib import Path

from space_runtime.node.backends.base import Sandbox, Stdio
from space_runtime.node.backends.bubblewrap import Bubblewrap


@dataclass(frozen=True)
class Hardware:
    """It has no network device. Its one serial port for the guest leads to the sandbox's pipes."""

    emulated: bool
    cores: int
    memory_mb: int
    kernel: Path
    initramfs: Path
    kernel_options: list[str]
    # Raw images, in the order in which the guest finds them.
    read_only_disks: list[Path]
    disk: Path


class Monitor(ABC):
    """It outlives the node, and the next node goes on from whatever state it finds."""

    @abstractmethod
    def build(self) -> str:
        """Memory that one build saved may not load on another."""

    @abstractmethod
    async def start(
        self,
        sandbox: Sandbox,
        hardware: Hardware,
        wrapper: Bubblewrap,
        owner: int,
        stdio: Stdio,
        memory: Path | None,
    ) -> int:
        """Boot, or go on from saved memory. `owner` is the id that it has under `wrapper`."""

    @abstractmethod
    async def save(self, sandbox: Sandbox, memory: Path) -> None:
        """Write the memory, and let the machine go on. Its disk's file stays as of that instant."""

    @abstractmethod
    async def retry_writes(self, sandbox: Sandbox) -> None:
        """A machine waits when the node's disk is full, so that it loses no write."""

    @abstractmethod
    async def settle(self, sandbox: Sandbox) -> None:
        """Let it run, and write to its disk's file again. Safe to repeat."""
