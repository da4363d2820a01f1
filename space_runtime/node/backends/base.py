"""The contract between the node and a way of isolating code."""

import asyncio
import hashlib
import os
import platform
from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import NamedTuple, Self

from space_runtime.host.identity import Identity
from space_runtime.node import processes
from space_runtime.node.cgroups import Cgroup
from space_runtime.node.limits import MIB, Limits
from space_runtime.setup.kit import Kit

# Waits for a memory image that is on its way from the store, and gives its folder.
Image = Callable[[], Awaitable[Path]]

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

    # An argument of the processes that the backend starts, by which they can be found.
    id: str
    # Scratch space, removed with the sandbox.
    folder: str
    program: str
    cgroup: Cgroup
    # The process that lives exactly as long as the sandbox, or 0 if it runs on another machine.
    pid: int = 0
    birth: str | None = None


class Stdio(NamedTuple):
    stdin: int
    stdout: int
    stderr: int


@dataclass(frozen=True)
class Plan:
    # The mounted overlay, or the bare template for a backend that doesn't see the layer. The folders
    # of templates and mounts are named by their addresses.
    root: Path
    # Read-only folders, by the place where they appear inside.
    mounts: dict[str, Path]
    guest_command: list[str]
    limits: Limits
    # Outlasts the sandbox, and goes when the session's files are replaced or released.
    keep: Path


class Backend(ABC):
    name: str
    isolation: str
    # `container`, `user_kernel` or `vm`.
    level: str
    # What an operator can do when its probe fails.
    fix: str
    saves_memory = False
    # Whether it has `doze` and `rouse`. The warm pool needs them too.
    dozes = False
    # Otherwise the guest lists the files, fills them in, holds its processes and measures their use.
    sees_layer = True
    # Whether its sandboxes are processes of this machine, which get a cgroup.
    is_local = True
    losses: tuple[str, ...] = ()
    # What the runtime itself needs, on top of a session's limit.
    memory_overhead = 0
    # Giving up on a restore costs its processes, and a busy host can be this slow.
    hello_seconds: float = 120
    # For the probe's first boot, where that may simply hang.
    trial_seconds: float | None = None

    def __init__(self, program: Path, identity: Identity) -> None:
        self.program = program
        self.identity = identity

    @classmethod
    def is_on_by_default(cls, environ: Mapping[str, str]) -> bool:
        """When SPACE_BACKENDS is not set."""
        return True

    @classmethod
    @abstractmethod
    def candidates(cls, kit: Kit, identity: Identity) -> list[Self]:
        """The ways in which it might run here, best first. A probe chooses among them."""

    @property
    def variant(self) -> str:
        """Tells the candidates apart, and changes when one has to be probed again."""
        return f"{self.program}:{self.program.stat().st_mtime_ns if self.program.exists() else 0}"

    async def prepare(self, plan: Plan, node: str) -> None:  # noqa: B027
        """Before it takes sessions, even if its probe passed earlier. `node` names this data folder."""

    async def tend(self, held: Callable[[], set[str] | None]) -> None:  # noqa: B027
        """Runs while the node does. `held` gives the ids of its sandboxes, or None if it can't tell."""

    async def leave(self) -> None:  # noqa: B027
        """Undo `prepare`, since the node is stopping. Its sandboxes stay for the next one."""

    def enforcement(self, of_host: dict[str, str]) -> dict[str, str]:
        return of_host

    def runtime(self) -> dict[str, str]:
        """What a memory image depends on. It is recorded with each one."""
        return {}

    def root_id_map(self) -> str | None:
        """How owners on disk map to the host's ids in the mounted root, where they differ."""
        return None

    def host_memory(self, limits: Limits) -> int:
        return limits.memory_mb * MIB + self.memory_overhead

    @abstractmethod
    def host_tasks(self, limits: Limits) -> int:
        """The most host threads that a sandbox within its limits can need."""

    @abstractmethod
    async def start(self, sandbox: Sandbox, plan: Plan, stdio: Stdio, image: Image | None) -> int:
        """Start the guest, or carry on from a memory image. Return the sandbox's own process id.

        The sandbox must outlive the node. After a failure the caller destroys what is left.
        """

    def gist(self, complaints: str) -> str:
        """What matters in the standard error of a sandbox that did not start."""
        return complaints

    def is_alive(self, sandbox: Sandbox) -> bool:
        return sandbox.birth is not None and processes.birth(sandbox.pid) == sandbox.birth

    async def until_gone(self, sandbox: Sandbox) -> None:
        if self.is_alive(sandbox):
            await processes.exited(sandbox.pid)

    def why_gone(self, sandbox: Sandbox) -> str | None:
        """A sentence, if the backend knows more than the node's own watch."""
        return None

    def send(self, sandbox: Sandbox, number: int) -> None:
        """A signal to its own process. Once that has ended, the id may be a stranger's."""
        if self.is_alive(sandbox):
            processes.send([sandbox.pid], number)

    async def kill(self, sandbox: Sandbox) -> None:
        if self.is_alive(sandbox):
            await processes.kill([sandbox.pid])

    async def destroy(self, sandbox: Sandbox) -> None:
        """Return once all its processes are gone, however far it had started. Safe to repeat."""
        while tops := [*processes.with_argument(sandbox.id), *[sandbox.pid] * self.is_alive(sandbox)]:
            await processes.kill_with_children(tops)
        await sandbox.cgroup.remove()

    async def freeze(self, sandbox: Sandbox) -> None:
        """Return once nothing inside can write a file. Safe to repeat. Needed only if it sees the layer."""
        raise NotImplementedError

    @abstractmethod
    async def thaw(self, sandbox: Sandbox) -> None:
        """Undo `freeze` and `park`, even those of a node that died halfway. Safe to repeat."""

    @abstractmethod
    def park(self, sandbox: Sandbox) -> None:
        """Make a frozen sandbox cost no CPU, because it will stay frozen for long."""

    def doze(self, sandbox: Sandbox) -> None:  # noqa: B027
        """Make a sandbox that only waits cost no CPU. Its clocks go on. `freeze` and `thaw` undo it too."""

    def rouse(self, sandbox: Sandbox) -> None:  # noqa: B027
        """Undo `doze`, at once."""

    async def save_memory(self, sandbox: Sandbox, image: Path, held_bytes: int) -> None:
        """Write the frozen sandbox's memory into a folder. It stays frozen, also when this raises."""
        raise BackendError(f"The {self.name} backend can't save memory.")

    async def after_save(self, sandbox: Sandbox) -> None:  # noqa: B027
        """The image's files have been read, or given up. Safe to repeat."""

    async def nudge(self, sandbox: Sandbox) -> None:  # noqa: B027
        """Its guest is silent, although it should be running."""

    def disk_bytes(self, sandbox: Sandbox) -> int:
        """What it takes of the node's disk, if the node doesn't see its layer."""
        return 0

    @classmethod
    def keeps_files(cls, keep: Path) -> bool:
        """Whether a sandbox that is started now would have the files of the last one."""
        return False

    async def until_it_stirs(self, sandbox: Sandbox) -> None:
        """Return if a parked sandbox runs anyway. Where that can't happen, never."""
        await asyncio.Event().wait()

    async def settle(self, sandbox: Sandbox) -> None:  # noqa: B027
        """Find an earlier node's sandbox again, and wait for whatever that node was still doing to it."""

    @abstractmethod
    def memory_bytes(self, sandbox: Sandbox) -> int:
        """What the sandbox holds that the host could not drop, measured from outside. 0 if it can't be."""


@cache
def digest_of(program: Path) -> str:
    with program.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


@cache
def cpu_features() -> str:
    rows = Path("/proc/cpuinfo").read_text().splitlines()
    features = next((row for row in rows if row.startswith(("flags", "Features"))), "")
    return f"{platform.machine()}-{hashlib.sha256(features.encode()).hexdigest()[:16]}"


def bare_environment() -> dict[str, str]:
    """The node's own environment holds its token, and whatever its operator exported."""
    return {"PATH": os.defpath}
