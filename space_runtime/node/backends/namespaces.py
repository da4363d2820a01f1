"""Linux namespaces through bubblewrap, with a seccomp filter. The sandbox shares the host's kernel."""

import asyncio
import json
import os
import signal
import time
from pathlib import Path
from typing import Self

from space_runtime.host import seccomp
from space_runtime.host.identity import SANDBOX_IDS, Identity
from space_runtime.node import processes
from space_runtime.node.backends.base import (
    CAPABILITIES,
    GUEST_ENV,
    HOSTNAME,
    Backend,
    BackendError,
    Image,
    Plan,
    Sandbox,
    Stdio,
)
from space_runtime.node.backends.bubblewrap import FIRST_SPARE_ID, Bubblewrap
from space_runtime.node.limits import MIB, Limits
from space_runtime.setup.cache import write_atomically
from space_runtime.setup.kit import Kit

_FREEZE_SECONDS = 30
_AT_REST = "TtZX"


class Namespaces(Backend):
    name = "namespaces"
    isolation = "Linux namespaces and a system call filter on the host's own kernel."
    level = "container"
    fix = "It needs bubblewrap 0.8, user namespaces and Linux 5.11 (5.19 when run as root)."
    losses = (
        "Snapshots hold files only: a rewind, a fork or a restart of the server restarts all processes.",
        "Isolation is weaker than gVisor's: a flaw in the host's kernel can be reached from the sandbox.",
    )
    memory_overhead = 24 * MIB

    @classmethod
    def candidates(cls, kit: Kit, identity: Identity) -> list[Self]:
        return [cls(program, identity) for program in kit.bwrap]

    def root_id_map(self) -> str | None:
        # overlayfs does its own bookkeeping as the machine's root, so that id needs a place too.
        return f"{self._id_map()}\n{SANDBOX_IDS} 0 1" if self.identity.mode == "root" else None

    def host_tasks(self, limits: Limits) -> int:
        return 2 * limits.guest_processes

    async def start(self, sandbox: Sandbox, plan: Plan, stdio: Stdio, image: Image | None) -> int:
        wrapper, limits = Bubblewrap(self.program, self._id_map()), plan.limits
        (rules := Path(sandbox.folder, "filter")).write_bytes(seccomp.sandbox_filter())
        with rules.open("rb") as file:
            options = [
                *("--hostname", HOSTNAME, *(part for name in CAPABILITIES for part in ("--cap-add", name))),
                *("--bind", wrapper.lend(plan.root), "/", "--proc", "/proc", "--dev", "/dev"),
                *("--perms", "1777", "--size", str(limits.tmp_bytes), "--tmpfs", "/tmp"),
                *("--perms", "1777", "--size", str(limits.shm_bytes), "--tmpfs", "/dev/shm"),
                *("--size", str(limits.run_bytes), "--tmpfs", "/run", "--remount-ro", "/dev"),
                *(part for pair in GUEST_ENV.items() for part in ("--setenv", *pair)),
                *("--seccomp", str(file.fileno())),
            ]
            for place, folder in plan.mounts.items():
                options += ["--ro-bind", wrapper.lend(folder), place]
            return await wrapper.start(
                sandbox,
                options,
                plan.guest_command,
                stdio,
                max_processes=limits.guest_processes,
                pass_fds=[file.fileno()],
            )

    async def freeze(self, sandbox: Sandbox) -> None:
        # Jobs that their owner stopped with Ctrl-Z must still be stopped after the thaw.
        note = Path(sandbox.folder, "stopped-before")
        if not note.exists():
            already = [pid for pid in processes.family(sandbox.pid) if processes.state(pid) == "T"]
            write_atomically(note, json.dumps(already))
        deadline = time.monotonic() + _FREEZE_SECONDS
        settled: list[int] = []
        while settled != (members := processes.family(sandbox.pid)):
            settled = members
            # Parents first, and at rest, so that no shell sees its job stop.
            for pid in members:
                while not _at_rest(pid):
                    if time.monotonic() > deadline:
                        raise BackendError("A process in the sandbox would not stop.")
                    processes.send([pid], signal.SIGSTOP)
                    settled = []
                    await asyncio.sleep(0)

    async def thaw(self, sandbox: Sandbox) -> None:
        note = Path(sandbox.folder, "stopped-before")
        if note.exists():
            already = set(json.loads(note.read_text()))
            members = reversed(processes.family(sandbox.pid))
            processes.send((pid for pid in members if pid not in already), signal.SIGCONT)
            note.unlink()

    def park(self, sandbox: Sandbox) -> None:
        """Stopped processes cost nothing as it is."""

    async def until_it_stirs(self, sandbox: Sandbox) -> None:
        """A program can have a timer send it SIGCONT."""

        def footprint() -> dict[int, tuple[int, bool]]:
            return {pid: (processes.cpu_ticks(pid), _at_rest(pid)) for pid in processes.family(sandbox.pid)}

        parked = footprint()
        while parked == footprint() and all(at_rest for _, at_rest in parked.values()):
            await asyncio.sleep(1)

    def memory_bytes(self, sandbox: Sandbox) -> int:
        members = processes.family(sandbox.pid)
        # The proportional figure counts pages that forks share only once.
        held = sum(processes.memory_fields(pid, "smaps_rollup", "Pss_Anon", "Pss_Shmem") for pid in members)
        return held + sum(
            size for name, size in processes.nameless_files(members) if name.startswith("/memfd:")
        )

    def _id_map(self) -> str:
        return {
            "root": f"0 {FIRST_SPARE_ID} {SANDBOX_IDS}",
            "subordinate": f"0 0 1\n1 1 {SANDBOX_IDS - 1}",
            "single": "0 0 1",
        }[self.identity.mode]


def _at_rest(pid: int) -> bool:
    try:
        threads = os.listdir(f"/proc/{pid}/task")
    except OSError:
        return True
    # A parent in vfork can't stop until its child moves on, and can do nothing before that either.
    return all(processes.state(int(thread)) in _AT_REST or _in_vfork(int(thread)) for thread in threads)


def _in_vfork(thread: int) -> bool:
    try:
        waiting_in = Path(f"/proc/{thread}/wchan").read_text()
    except OSError:
        return False
    return waiting_in in ("kernel_clone", "wait_for_vfork_done")
