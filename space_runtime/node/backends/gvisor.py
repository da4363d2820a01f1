"""gVisor: each sandbox has its own kernel in user space, whose whole state can be saved."""

import asyncio
import hashlib
import json
import os
import platform
import signal
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

from space_runtime.host import seccomp
from space_runtime.node import processes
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

_PLATFORM = "systrap"
_FLAGS = (
    f"--platform={_PLATFORM}",
    "--network=none",
    # The root is a host overlay, so that the node can read it from outside.
    "--overlay2=none",
    "--file-access-mounts=exclusive",
    "--ignore-cgroups",
    # A socket's path is short, and runsc would move its own to /run if the real one didn't fit.
    "--root=/proc/self/cwd/state",
)
_ORDER_SECONDS = 30
_IMAGE_SECONDS_PER_GIB = 60


class GVisor(Backend):
    name = "gvisor"
    isolation = "Its own kernel in user space (gVisor)."
    saves_memory = True
    memory_overhead = 64 * MIB

    def runtime(self) -> dict[str, str]:
        return {"platform": _PLATFORM, "build": _digest(self.program), "cpu": _cpu()}

    def host_tasks(self, limits: Limits) -> int:
        # Reaching this ends the whole sandbox, so it lies well above what the limit inside allows.
        return 8 * limits.guest_processes + 16 * (os.cpu_count() or 1)

    async def start(self, sandbox: Sandbox, plan: Plan, stdio: Stdio, image: Path | None) -> int:
        folder = Path(sandbox.folder)
        (folder / "config.json").write_text(json.dumps(_oci_spec(plan)))
        order = ["restore", f"--image-path={image}"] if image else ["run"]
        await self._runsc(
            sandbox,
            [*order, "--detach", f"--bundle={folder}", f"--pid-file={folder / 'pid'}"],
            timeout=_ORDER_SECONDS + _IMAGE_SECONDS_PER_GIB * plan.limits.memory_mb / 1024,
            stdio=stdio,
        )
        pid = int((folder / "pid").read_text())
        # Each program inside has a host process of its own. When memory runs out, one of those should
        # go, not the kernel that serves them all.
        with suppress(OSError):
            for stub in processes.family(pid)[1:]:
                Path(f"/proc/{stub}/oom_score_adj").write_text("1000")
        return pid

    async def freeze(self, sandbox: Sandbox) -> None:
        processes.send([sandbox.pid], signal.SIGCONT)
        if self._status(sandbox) != "paused":
            await self._runsc(sandbox, ["pause"])

    async def thaw(self, sandbox: Sandbox) -> None:
        processes.send([sandbox.pid], signal.SIGCONT)
        if self._status(sandbox) == "paused":
            await self._runsc(sandbox, ["resume"])

    def park(self, sandbox: Sandbox) -> None:
        # systrap keeps polling even while it is paused.
        processes.send([sandbox.pid], signal.SIGSTOP)

    async def save_memory(self, sandbox: Sandbox, image: Path) -> None:
        seconds = _ORDER_SECONDS + _IMAGE_SECONDS_PER_GIB * self.memory_bytes(sandbox) / 1024**3
        # Without --leave-running, a failed checkpoint ends the sandbox.
        order = ["checkpoint", "--leave-running", "--compression=none", f"--image-path={image}"]
        await self._runsc(sandbox, order, timeout=seconds)

    async def settle(self, sandbox: Sandbox) -> None:
        for pid in processes.with_argument(sandbox.id):
            with suppress(OSError):
                # The sandbox and its file server go by other names.
                if Path(f"/proc/{pid}/cmdline").read_bytes().startswith(os.fsencode(sandbox.program)):
                    await asyncio.wait_for(processes.exited(pid), 10 * _ORDER_SECONDS)

    def memory_bytes(self, sandbox: Sandbox) -> int:
        files = processes.nameless_files([sandbox.pid])
        held = sum(size for name, size in files if name.startswith("/memfd:"))
        return held + processes.memory_fields(sandbox.pid, "status", "RssAnon")

    def _status(self, sandbox: Sandbox) -> str:
        for state in Path(sandbox.folder, "state").glob("*.state"):
            return str(json.loads(state.read_text())["status"])
        raise BackendError("gVisor has no record of the sandbox.")

    async def _runsc(
        self, sandbox: Sandbox, order: list[str], timeout: float = _ORDER_SECONDS, stdio: Stdio | None = None
    ) -> None:
        argv = [sandbox.program, *_FLAGS, *order, sandbox.id]
        options: dict[str, Any] = {"cwd": sandbox.folder, "env": bare_environment()}
        if stdio:
            argv = sandbox.cgroup.wrap(argv)
            # gVisor can't set attributes on the host's files, and fails with EBADF to read those of a
            # link, so that `ls -l` would complain of every one.
            options.update(stdio._asdict(), preexec_fn=seccomp.hide_xattrs)
        try:
            await processes.run(argv, timeout=timeout, **options)
        except processes.ProgramFailed as error:
            raise BackendError(f"runsc {order[0]} failed. {str(error).splitlines()[0]}") from None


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


@cache
def _digest(program: Path) -> str:
    with program.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


@cache
def _cpu() -> str:
    rows = Path("/proc/cpuinfo").read_text().splitlines()
    features = next((row for row in rows if row.startswith(("flags", "Features"))), "")
    return f"{platform.machine()}-{hashlib.sha256(features.encode()).hexdigest()[:16]}"
