"""The contract between the node and a way of isolating code."""

import asyncio
import os
import signal
from abc import ABC, abstractmethod
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from space_runtime.host.identity import Identity
from space_runtime.node import processes
from space_runtime.node.cgroups import Cgroup
from space_runtime.node.limits import Limits

HOSTNAME = "sandbox"
# In any other locale the guest would map the template's locale files, which an upgrade may delete.
GUEST_ENV = {"LC_ALL": "C"}

# Enough for root to manage files, users and processes. Without SYS_ADMIN and SYS_RESOURCE,
# root is bound by the process limit too.
CAPABILITIES = [
    f"CAP_{name}"
    for name in (
        *("CHOWN", "DAC_OVERRIDE", "FOWNER", "FSETID", "KILL", "SETGID", "SETUID", "SETPCAP"),
        *("NET_BIND_SERVICE", "SYS_CHROOT", "SYS_PTRACE", "AUDIT_WRITE"),
    )
]


class BackendError(Exception):
    pass


@dataclass
class Sandbox:
    """All that is needed to find a sandbox again. The node writes it down before the sandbox starts."""

    # Appears as an argument of each process that the backend starts.
    id: str
    # Scratch space, removed with the sandbox.
    folder: str
    program: str
    cgroup: Cgroup
    # The process that lives exactly as long as the sandbox.
    pid: int = 0
    birth: str | None = None

    @property
    def alive(self) -> bool:
        return self.birth is not None and processes.birth(self.pid) == self.birth

    async def destroy(self) -> None:
        """Return once all its processes are gone, however far it had started. Safe to repeat."""
        while tops := [*processes.with_argument(self.id), *([self.pid] if self.alive else [])]:
            # Stopped first, so that none starts a child that we would not find.
            processes.send(tops, signal.SIGSTOP)
            await processes.kill([pid for top in tops for pid in (*processes.children(top), top)])
        await self.cgroup.remove()


class Stdio(NamedTuple):
    stdin: int
    stdout: int
    stderr: int


@dataclass(frozen=True)
class Plan:
    root: Path
    # Read-only folders, by the place where they appear inside.
    mounts: dict[str, Path]
    guest_command: list[str]
    limits: Limits


class Backend(ABC):
    name: str
    isolation: str
    saves_memory = False
    losses: tuple[str, ...] = ()
    # What the runtime itself needs, on top of a session's limit.
    memory_overhead = 0

    def __init__(self, program: Path, identity: Identity) -> None:
        self.program = program
        self.identity = identity

    def runtime(self) -> dict[str, str]:
        """What a memory image depends on. It is recorded with each one."""
        return {}

    def root_id_map(self) -> str | None:
        """How owners on disk map to the host's ids in the mounted root, where they differ."""
        return None

    @abstractmethod
    def host_tasks(self, limits: Limits) -> int:
        """The most host threads that a sandbox within its limits can need."""

    @abstractmethod
    async def start(self, sandbox: Sandbox, plan: Plan, stdio: Stdio, image: Path | None) -> int:
        """Start the guest, or carry on from a memory image. Return the sandbox's own process id.

        The sandbox must outlive the node. After a failure the caller destroys what is left.
        """

    @abstractmethod
    async def freeze(self, sandbox: Sandbox) -> None:
        """Return once nothing inside can write a file. Safe to repeat."""

    @abstractmethod
    async def thaw(self, sandbox: Sandbox) -> None:
        """Undo `freeze` and `park`, even those of a node that died halfway. Safe to repeat."""

    @abstractmethod
    def park(self, sandbox: Sandbox) -> None:
        """Make a frozen sandbox cost no CPU, because it will stay frozen for long."""

    async def save_memory(self, sandbox: Sandbox, image: Path) -> None:
        """Write the frozen sandbox's memory into a folder. It stays frozen, also when this raises."""
        raise BackendError(f"The {self.name} backend can't save memory.")

    async def until_it_stirs(self, sandbox: Sandbox) -> None:
        """Return if a parked sandbox runs anyway. Where that can't happen, never."""
        await asyncio.Event().wait()

    async def settle(self, sandbox: Sandbox) -> None:  # noqa: B027
        """Wait for whatever a node that died was still doing to this sandbox."""

    @abstractmethod
    def memory_bytes(self, sandbox: Sandbox) -> int:
        """What the sandbox holds that the host could not drop, measured from outside."""


def bare_environment() -> dict[str, str]:
    """The node's own environment holds its token, and whatever its operator exported."""
    return {"PATH": os.defpath}
