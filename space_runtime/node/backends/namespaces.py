"""Linux namespaces through bubblewrap, with a seccomp filter. The sandbox shares the host's kernel."""

import asyncio
import json
import os
import signal
import subprocess
import sys
import time
from contextlib import ExitStack
from pathlib import Path

from space_runtime.host import namespaces, seccomp
from space_runtime.host.identity import SANDBOX_IDS
from space_runtime.node import processes
from space_runtime.node.backends import bwrap_entry
from space_runtime.node.backends.base import (
    CAPABILITIES,
    GUEST_ENV,
    HOSTNAME,
    Backend,
    BackendError,
    Plan,
    Sandbox,
    Stdio,
    bare_environment,
)
from space_runtime.node.limits import MIB, Limits
from space_runtime.setup.cache import write_atomically

# When the node is the machine's root, a sandbox's root must not be. These ids lie above those that
# useradd and systemd hand out.
_FIRST_SPARE_ID = 0x7000_0000
_START_SECONDS = 30
_FREEZE_SECONDS = 30
_AT_REST = "TtZX"


class Namespaces(Backend):
    name = "namespaces"
    isolation = "Linux namespaces and a system call filter on the host's own kernel."
    losses = (
        "Snapshots hold files only: a rewind, a fork or a restart of the server restarts all processes.",
        "Isolation is weaker than gVisor's: a flaw in the host's kernel can be reached from the sandbox.",
    )
    memory_overhead = 24 * MIB

    def root_id_map(self) -> str | None:
        # overlayfs does its own bookkeeping as the machine's root, so that id needs a place too.
        return f"{self._id_map()}\n{SANDBOX_IDS} 0 1" if self.identity.mode == "root" else None

    def host_tasks(self, limits: Limits) -> int:
        return 2 * limits.guest_processes

    async def start(self, sandbox: Sandbox, plan: Plan, stdio: Stdio, image: Path | None) -> int:
        folder = Path(sandbox.folder)
        (folder / "filter").write_bytes(seccomp.sandbox_filter())
        with ExitStack() as stack:
            rules = stack.enter_context((folder / "filter").open("rb")).fileno()
            info = stack.enter_context((folder / "info").open("wb")).fileno()
            users = namespaces.open_user_namespace(self._id_map())
            stack.callback(os.close, users)
            sources = [sandbox.program, str(plan.root), *map(str, plan.mounts.values())]
            program, root, *mounts = map(bwrap_entry.staged, range(len(sources)))
            limits = plan.limits
            argv = [
                *(program, "--unshare-pid", "--unshare-net", "--unshare-ipc", "--unshare-uts"),
                *("--unshare-cgroup-try", "--as-pid-1", "--new-session", "--hostname", HOSTNAME),
                *("--cap-drop", "ALL", *(part for name in CAPABILITIES for part in ("--cap-add", name))),
                *("--bind", root, "/", "--proc", "/proc", "--dev", "/dev"),
                *("--perms", "1777", "--size", str(limits.tmp_bytes), "--tmpfs", "/tmp"),
                *("--perms", "1777", "--size", str(limits.shm_bytes), "--tmpfs", "/dev/shm"),
                *("--size", str(limits.run_bytes), "--tmpfs", "/run", "--remount-ro", "/dev"),
                *(part for pair in zip(mounts, plan.mounts, strict=True) for part in ("--ro-bind", *pair)),
                *("--seccomp", str(rules), "--info-fd", str(info), "--chdir", "/"),
                *("--clearenv", *(part for pair in GUEST_ENV.items() for part in ("--setenv", *pair))),
                *("--setenv", "SPACE_SANDBOX", sandbox.id, "--", *plan.guest_command),
            ]
            request = {"users": users, "sources": sources, "max_processes": limits.guest_processes}
            entry = [sys.executable, "-I", "-S", bwrap_entry.__file__, json.dumps(request), *argv]
            try:
                await processes.run(
                    sandbox.cgroup.wrap(entry),
                    timeout=_START_SECONDS,
                    env=bare_environment(),
                    pass_fds=(rules, info, users),
                    **stdio._asdict(),
                )
            except (processes.ProgramFailed, subprocess.SubprocessError) as error:
                raise BackendError(f"bubblewrap did not start. {error}") from None
        return await _first_process(sandbox)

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
            "root": f"0 {_FIRST_SPARE_ID} {SANDBOX_IDS}",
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


async def _first_process(sandbox: Sandbox) -> int:
    for _ in range(_START_SECONDS * 200):
        running = bool(processes.with_argument(sandbox.id))
        try:
            return int(json.loads(Path(sandbox.folder, "info").read_text())["child-pid"])
        except ValueError:
            if not running:
                break
            await asyncio.sleep(0.005)
    raise BackendError("bubblewrap did not start.")
