"""Each sandbox is a virtual machine with its own kernel, a disk of its own and no network device."""

import asyncio
import json
import logging
import math
import os
import re
import signal
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any, Self

from space_runtime.host.identity import SANDBOX_IDS, Identity
from space_runtime.node import processes
from space_runtime.node.backends.base import Backend, BackendError, Image, Plan, Sandbox, Stdio, cpu_features
from space_runtime.node.backends.bubblewrap import FIRST_SPARE_ID, Bubblewrap
from space_runtime.node.backends.microvm import disks
from space_runtime.node.backends.microvm.monitor import Hardware, Monitor
from space_runtime.node.backends.microvm.qemu import Qemu
from space_runtime.node.limits import MIB, Limits
from space_runtime.setup import microvm
from space_runtime.setup.kit import Kit

log = logging.getLogger(__name__)

# No sandbox on the host's kernel has this id.
_MONITOR_ID = FIRST_SPARE_ID + SANDBOX_IDS + 1
_GUEST_AND_KERNEL_MB = 128
_MOST_CORES = 64
_KERNEL_OPTIONS = ("quiet", "loglevel=1", "panic=-1", "reboot=t", "cryptomgr.notests", "audit=0", "lsm=yama")
# What saved memory depends on, in the words with which a difference is explained.
_SHAPE = {
    "emulated": "with hardware virtualisation where this node emulates, or the reverse",
    "memory_mb": "under another memory limit",
    "cpus": "under another CPU limit",
    "disk_mb": "under another disk limit",
    "disks": "on a node whose tools made other disks of the template",
}
_LOSSES = (
    "The list of changed files comes from inside the sandbox, so code there can hide a change from a diff.",
)
_EMULATED = (
    "The processor is emulated, which is slow, and which QEMU's makers don't count as a security boundary."
)


class MicroVM(Backend):
    name = "microvm"
    isolation = "A virtual machine with its own kernel (QEMU)."
    level = "vm"
    fix = (
        "It needs bubblewrap, and a /dev/kvm that this user may open and that boots an ordinary kernel. "
        f"To try it without, set {microvm.EMULATION_SETTING}=1."
    )
    saves_memory = True
    sees_layer = False
    losses: tuple[str, ...] = _LOSSES
    memory_overhead = 256 * MIB
    # Some hosts have a KVM that opens, and then hangs.
    trial_seconds: float | None = 20

    def __init__(
        self, program: Path, identity: Identity, bwrap: Path = Path(), *, emulated: bool = False
    ) -> None:
        super().__init__(program, identity)
        self._bwrap, self._emulated = bwrap, emulated
        self._monitor: Monitor = Qemu(program / "tools")
        if emulated:
            self.hello_seconds, self.trial_seconds = 300, None
            self.level, self.losses = "container", (*_LOSSES, _EMULATED)

    @classmethod
    def is_on_by_default(cls, environ: Mapping[str, str]) -> bool:
        return microvm.is_wanted(environ)

    @classmethod
    def candidates(cls, kit: Kit, identity: Identity) -> list[Self]:
        if not (kit.microvm and kit.bwrap):
            return []
        ways = (False, True) if microvm.may_emulate(os.environ) else (False,)
        return [cls(kit.microvm, identity, kit.bwrap[-1], emulated=emulated) for emulated in ways]

    @property
    def variant(self) -> str:
        return f"{super().variant}:{'emulated' if self._emulated else 'kvm'}"

    async def prepare(self, plan: Plan, node: str) -> None:
        if not self._emulated and not os.access("/dev/kvm", os.R_OK | os.W_OK):
            raise BackendError("This user can't open /dev/kvm, or the machine has none.")
        await self._read_only_disks(plan)

    def enforcement(self, of_host: dict[str, str]) -> dict[str, str]:
        return of_host | {"memory": "enforced", "disk": "enforced"}

    def runtime(self) -> dict[str, str]:
        return {"build": self._monitor.build(), "cpu": "emulated" if self._emulated else cpu_features()}

    def host_memory(self, limits: Limits) -> int:
        return _machine_mb(limits) * MIB + self.memory_overhead

    def host_tasks(self, limits: Limits) -> int:
        return 512

    @classmethod
    def keeps_files(cls, keep: Path) -> bool:
        return (keep / "disk").exists()

    async def start(self, sandbox: Sandbox, plan: Plan, stdio: Stdio, image: Image | None) -> int:
        limits, disk = plan.limits, plan.keep / "disk"
        images, digests = zip(*await self._read_only_disks(plan), strict=True)
        shape: dict[str, Any] = {"emulated": self._emulated, "disks": [*digests]}
        shape |= {name: getattr(limits, name) for name in ("memory_mb", "cpus", "disk_mb")}
        shape["cores"] = min(math.ceil(limits.cpus), os.cpu_count() or 1, _MOST_CORES)
        plan.keep.mkdir(exist_ok=True)
        if saved := await image() if image else None:
            shape["cores"] = _cores_if_it_fits(saved, shape)
            (saved / "disk").rename(disk)
        elif not disk.exists():
            await asyncio.to_thread(disks.make_empty, self.program, disk, limits.disk_mb)
        folder = Path(sandbox.folder)
        (folder / "shape").write_text(json.dumps(shape))
        (folder / "disk").symlink_to(disk)
        as_root = self.identity.mode == "root"
        owner = _MONITOR_ID if as_root else 0
        os.chown(disk, owner, owner)
        disk.chmod(0o600)
        sizes = {"memory": limits.memory_mb * MIB, "tmp": limits.tmp_bytes}
        sizes |= {"shm": limits.shm_bytes, "run": limits.run_bytes}
        hardware = Hardware(
            emulated=self._emulated,
            cores=shape["cores"],
            memory_mb=_machine_mb(limits),
            kernel=self.program / "kernel",
            initramfs=self.program / "initramfs",
            kernel_options=[*_KERNEL_OPTIONS, *(f"space.{name}={size}" for name, size in sizes.items())],
            read_only_disks=[*images],
            disk=disk,
        )
        # It writes the disk, what lies above that, and the memory. Each has a little more than its contents.
        largest = max(limits.disk_mb, hardware.memory_mb) * MIB * 11 // 10
        wrapper = Bubblewrap(self._bwrap, f"0 {owner} 1", keep_groups=not as_root, largest_file=largest)
        return await self._monitor.start(sandbox, hardware, wrapper, owner, stdio, saved and saved / "memory")

    def gist(self, complaints: str) -> str:
        """A kernel's panic is long, and its cause comes before it."""
        return re.split(r"\[ *[\d.]+\] (?:Kernel panic.*init|reboot:)", complaints)[0]

    async def thaw(self, sandbox: Sandbox) -> None:
        self.send(sandbox, signal.SIGCONT)

    def park(self, sandbox: Sandbox) -> None:
        self.send(sandbox, signal.SIGSTOP)

    async def save_memory(self, sandbox: Sandbox, image: Path, held_bytes: int) -> None:
        """The guest's memory has its own idea of every block, so the disk is part of the image."""
        await self._monitor.save(sandbox, image / "memory")
        for name in ("disk", "shape"):
            os.link(Path(sandbox.folder, name).resolve(), image / name)

    async def after_save(self, sandbox: Sandbox) -> None:
        try:
            if (
                processes.state(sandbox.pid) != "T"
            ):  # A parked one is merged when it is next saved or started.
                await self._monitor.settle(sandbox)
        except (BackendError, OSError) as error:
            # The next snapshot tries again, and so does the next start.
            log.warning("A microVM's disk was left in two parts: %s", error)

    async def settle(self, sandbox: Sandbox) -> None:
        if self.is_alive(sandbox):
            await self.thaw(sandbox)
            await self._monitor.settle(sandbox)

    async def nudge(self, sandbox: Sandbox) -> None:
        with suppress(BackendError):
            await self._monitor.retry_writes(sandbox)

    def disk_bytes(self, sandbox: Sandbox) -> int:
        return 512 * sum(
            path.stat().st_blocks for path in Path(sandbox.folder, "disk").resolve().parent.iterdir()
        )

    def memory_bytes(self, sandbox: Sandbox) -> int:
        return processes.memory_fields(sandbox.pid, "status", "RssAnon")

    async def _read_only_disks(self, plan: Plan) -> list[tuple[Path, str]]:
        trees = plan.root, *plan.mounts.values()
        return [await asyncio.to_thread(disks.read_only, self.program, tree) for tree in trees]


def _machine_mb(limits: Limits) -> int:
    """The kernel keeps a record of each page."""
    return limits.memory_mb + limits.memory_mb // 50 + _GUEST_AND_KERNEL_MB


def _cores_if_it_fits(image: Path, shape: dict[str, Any]) -> int:
    """It keeps the cores that it had, even on a node with fewer."""
    try:
        with (image / "shape").open() as file:
            saved = json.loads(file.read(4096))
        if other := next((words for name, words in _SHAPE.items() if saved[name] != shape[name]), None):
            raise BackendError(f"It was saved {other}.")
        if (image / "disk").stat().st_size == shape["disk_mb"] * MIB and saved["cores"] in range(
            1, _MOST_CORES + 1
        ):
            return int(saved["cores"])
    except (ValueError, LookupError, TypeError):
        pass
    raise BackendError("It is not a whole image of a microVM.")
