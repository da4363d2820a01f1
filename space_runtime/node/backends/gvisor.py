"""gVisor: each sandbox has its own kernel in user space, whose whole state can be saved."""

import asyncio
import json
import os
import signal
from contextlib import suppress
from pathlib import Path
from typing import Any, Self

from space_runtime.host import seccomp
from space_runtime.host.identity import Identity
from space_runtime.node import processes
from space_runtime.node.backends import gvisor_pausing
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
    bare_environment,
    cpu_features,
    digest_of,
)
from space_runtime.node.limits import MIB, Limits
from space_runtime.setup.kit import Kit

_PLATFORM = "systrap"
_FLAGS = (
    f"--platform={_PLATFORM}",
    "--network=none",
    # The root is a host overlay, so that the node can read it from outside.
    "--overlay2=none",
    "--file-access-mounts=exclusive",
    # Each cached name may hold a host file open, and a snapshot checks all of those. The default is 1,000.
    "--dcache=250",
    "--ignore-cgroups",
    # A socket's path is short, and runsc would move its own to /run if the real one didn't fit.
    "--root=/proc/self/cwd/state",
)
_ORDER_SECONDS = 30
_IMAGE_SECONDS_PER_GIB = 60


class GVisor(Backend):
    name = "gvisor"
    isolation = "Its own kernel in user space (gVisor)."
    level = "user_kernel"
    fix = "Put a runsc from August 2024 or later on PATH. Inside a container, run that container privileged."
    saves_memory = dozes = True
    memory_overhead = 64 * MIB

    @classmethod
    def candidates(cls, kit: Kit, identity: Identity) -> list[Self]:
        return [cls(program, identity) for program in kit.runsc]

    def runtime(self) -> dict[str, str]:
        return {"platform": _PLATFORM, "build": digest_of(self.program), "cpu": cpu_features()}

    def host_tasks(self, limits: Limits) -> int:
        # Reaching this ends the whole sandbox, so it lies well above what the limit inside allows.
        return 8 * limits.guest_processes + 16 * (os.cpu_count() or 1)

    async def start(self, sandbox: Sandbox, plan: Plan, stdio: Stdio, image: Image | None) -> int:
        folder = Path(sandbox.folder)
        (folder / "config.json").write_text(json.dumps(_oci_spec(plan)))
        gvisor_pausing.note_start(sandbox)
        places = [f"--bundle={folder}", f"--pid-file={folder / 'pid'}"]
        seconds = _ORDER_SECONDS + _IMAGE_SECONDS_PER_GIB * plan.limits.memory_mb / 1024
        order = ["run"]
        if image:  # It is created while the image is on its way.
            try:
                await self._runsc(sandbox, ["create", *places], seconds, stdio)
            except BackendError:
                await image()  # If that failed too, as on a full disk, the memory must not be given up.
                raise
            order = ["restore", f"--image-path={await image()}"]
        await self._runsc(sandbox, [*order, "--detach", *places], seconds, stdio)
        pid = int((folder / "pid").read_text())
        # Each program inside has a host process of its own. When memory runs out, one of those should
        # go, not the kernel that serves them all.
        with suppress(OSError):
            for stub in processes.family(pid)[1:]:
                Path(f"/proc/{stub}/oom_score_adj").write_text("1000")
        return pid

    async def destroy(self, sandbox: Sandbox) -> None:
        alive, servers = self.is_alive(sandbox), _file_servers(sandbox)
        await processes.kill_with_children([*[sandbox.pid] * alive, *servers])
        # Searching all the machine's processes is needed only for one that is half started or half gone.
        if alive and servers:
            return await sandbox.cgroup.remove()
        await super().destroy(sandbox)
        # `runsc` may not have noted its file server yet.
        await processes.kill_with_children(processes.with_argument(f"--bundle={sandbox.folder}"))

    async def freeze(self, sandbox: Sandbox) -> None:
        self.rouse(sandbox)
        await gvisor_pausing.set_paused(sandbox, True, _ORDER_SECONDS)

    async def thaw(self, sandbox: Sandbox) -> None:
        self.rouse(sandbox)
        await gvisor_pausing.set_paused(sandbox, False, _ORDER_SECONDS)

    def park(self, sandbox: Sandbox) -> None:
        self.doze(sandbox)

    def doze(self, sandbox: Sandbox) -> None:
        # systrap keeps polling while nothing runs, and even while it is paused.
        self.send(sandbox, signal.SIGSTOP)

    def rouse(self, sandbox: Sandbox) -> None:
        self.send(sandbox, signal.SIGCONT)

    async def save_memory(self, sandbox: Sandbox, image: Path, held_bytes: int) -> None:
        seconds = _ORDER_SECONDS + _IMAGE_SECONDS_PER_GIB * held_bytes / 1024**3
        # Without --leave-running, a failed checkpoint ends the sandbox.
        order = ["checkpoint", "--leave-running", "--compression=none", f"--image-path={image}"]
        await self._runsc(sandbox, order, timeout=seconds)

    async def settle(self, sandbox: Sandbox) -> None:
        for pid in processes.with_argument(sandbox.id):
            with suppress(OSError):
                # The sandbox and its file server go by other names.
                orders = os.fsencode(sandbox.program), b"/bin/sh"
                if Path(f"/proc/{pid}/cmdline").read_bytes().startswith(orders):
                    await asyncio.wait_for(processes.exited(pid), 10 * _ORDER_SECONDS)

    def memory_bytes(self, sandbox: Sandbox) -> int:
        files = processes.nameless_files([sandbox.pid])
        held = sum(size for name, size in files if name.startswith("/memfd:"))
        return held + processes.memory_fields(sandbox.pid, "status", "RssAnon")

    async def _runsc(
        self, sandbox: Sandbox, order: list[str], timeout: float = _ORDER_SECONDS, stdio: Stdio | None = None
    ) -> None:
        argv = [sandbox.program, *_FLAGS, *order, sandbox.id]
        options: dict[str, Any] = {"cwd": sandbox.folder, "env": bare_environment()}
        if stdio:
            argv = sandbox.cgroup.wrap(argv)
            # gVisor can't set attributes on the host's files, and fails with EBADF to read those of a
            # link, so that `ls -l` would complain of every one.
            options.update(stdio._asdict(), confine=seccomp.hide_xattrs)
        try:
            await processes.run(argv, timeout=timeout, **options)
        except processes.ProgramFailed as error:
            raise BackendError(f"runsc {order[0]} failed. {str(error).splitlines()[0]}") from None


def _file_servers(sandbox: Sandbox) -> list[int]:
    """Its one, or none. That is no child of the sandbox, lacks its id, and may write after it has ended."""
    with suppress(OSError, ValueError, KeyError, StopIteration):
        state = next(Path(sandbox.folder, "state").glob(f"{sandbox.id}*.state"))
        pid = int(json.loads(state.read_bytes())["goferPid"])
        # It starts before the sandbox, and whatever gets its pid later can't. A spare's folder moves.
        is_older = sandbox.birth and processes.is_no_younger(pid, sandbox.birth)
        is_its_own = is_older or processes.has_argument(pid, f"--bundle={sandbox.folder}")
        if is_its_own and processes.has_argument(pid, "gofer"):
            return [pid]
    return []


def _oci_spec(plan: Plan) -> dict[str, Any]:
    limits = plan.limits

    def in_memory(place: str, size: int, mode: str) -> dict[str, Any]:
        options = ["nosuid", "nodev", f"mode={mode}", f"size={size}"]
        return {"destination": place, "type": "tmpfs", "source": "tmpfs", "options": options}

    return {
        "ociVersion": "1.0.2",
        "hostname": HOSTNAME,
        "root": {"path": str(plan.root)},
        "process": {
            "args": plan.guest_command,
            "env": [f"{name}={value}" for name, value in GUEST_ENV.items()],
            "cwd": "/",
            "user": {"uid": 0, "gid": 0},
            "capabilities": dict.fromkeys(("bounding", "effective", "permitted"), CAPABILITIES),
            "rlimits": [
                {"type": "RLIMIT_NPROC", "soft": limits.guest_processes, "hard": limits.guest_processes},
                {"type": "RLIMIT_NOFILE", "soft": 16384, "hard": 16384},
            ],
        },
        "mounts": [
            {"destination": "/proc", "type": "proc", "source": "proc"},
            in_memory("/tmp", limits.tmp_bytes, "1777"),
            in_memory("/dev/shm", limits.shm_bytes, "1777"),
            in_memory("/run", limits.run_bytes, "755"),
            *(
                {"destination": place, "type": "bind", "source": str(folder), "options": ["bind", "ro"]}
                for place, folder in plan.mounts.items()
            ),
        ],
        "linux": {"namespaces": [{"type": kind} for kind in ("pid", "network", "ipc", "uts", "mount")]},
    }
