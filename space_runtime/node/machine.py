"""One sandbox from its start to its end, with the link to its guest."""

import asyncio
import os
import shutil
from collections.abc import Awaitable, Callable
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any

from space_runtime.layer import InUse, in_use_by
from space_runtime.node import guest_link, processes
from space_runtime.node.backends.base import Backend, BackendError, Plan, Sandbox
from space_runtime.node.guest_link import GuestLink
from space_runtime.node.limits import MIB, Limits
from space_runtime.node.site import Site
from space_runtime.wire import Handler, WireError

# Giving up on a restore costs its processes, and a busy host can be this slow.
HELLO_SECONDS = 120


class Machine:
    def __init__(self, session: str, backend: Backend, sandbox: Sandbox, limits: Limits) -> None:
        self.backend = backend
        self.sandbox = sandbox
        self.limits = limits
        self.link = GuestLink()
        self.link.close(WireError("not_running", "The sandbox has not answered yet."))
        self.on_connect: Callable[[GuestLink], None] = lambda link: None
        self.handler: Handler | None = None
        self.freezes = 0
        self.frozen = False
        # While this is set, nothing thaws it.
        self.fenced = False
        self._moving = asyncio.Lock()
        self._session = session

    @classmethod
    def new(cls, session: str, site: Site, backend: Backend, limits: Limits, folder: Path) -> "Machine":
        name = f"space-{os.urandom(10).hex()}"
        sandbox = Sandbox(name, str(folder), str(backend.program), site.cgroups.child(name))
        return cls(session, backend, sandbox, limits)

    async def start(self, plan: Plan, env: dict[str, str], image: Path | None) -> None:
        """Return once the guest answers. After a failure, call `destroy`."""
        folder = Path(self.sandbox.folder)
        folder.mkdir()
        self.sandbox.cgroup.create(
            memory_bytes=self.limits.memory_mb * MIB + self.backend.memory_overhead,
            tasks=self.backend.host_tasks(self.limits),
        )
        with ExitStack() as stack:
            try:
                with guest_link.new_pipes(folder) as stdio:
                    complaints = stack.enter_context(guest_link.open_complaints(folder))
                    self.sandbox.pid = await self.backend.start(self.sandbox, plan, stdio, image)
                self.sandbox.birth = processes.birth(self.sandbox.pid)
                self.sandbox.cgroup.limit_cpu(self.limits.cpus)
                await self.connect(env=env)
            except (BackendError, WireError) as error:
                said = (complaints.read(65536) or b"").decode(errors="replace").strip()[-400:]
                raise BackendError(said or str(error)) from None

    async def connect(self, timeout: float = HELLO_SECONDS, **more: Any) -> None:
        self.link.close(WireError("interrupted", "The link to the sandbox was made anew."))
        self.link = GuestLink(self.handler)
        await self.link.connect(
            Path(self.sandbox.folder),
            timeout,
            session=self._session,
            single_id=self.backend.identity.mode == "single",
            max_processes=self.limits.processes,
            **more,
        )
        self.on_connect(self.link)

    async def freeze(self) -> None:
        async with self._moving:
            self.freezes, self.frozen = self.freezes + 1, True
            # The quota would stretch the stall.
            self.sandbox.cgroup.limit_cpu(None)
            await self.backend.freeze(self.sandbox)

    async def thaw(self) -> None:
        async with self._moving:
            if not self.fenced:
                self.sandbox.cgroup.limit_cpu(self.limits.cpus)
                await self.backend.thaw(self.sandbox)
                self.frozen = False

    async def fence(self) -> None:
        """Safe beside a snapshot that is under way."""
        self.fenced = True
        async with self._moving:
            running = not self.frozen
        if running:
            await self.freeze()

    def park(self) -> None:
        self.sandbox.cgroup.limit_cpu(self.limits.cpus)
        self.backend.park(self.sandbox)

    def files_in_use(self) -> InUse:
        return in_use_by(processes.family(self.sandbox.pid))

    def files_being_written(self) -> InUse:
        return in_use_by(processes.family(self.sandbox.pid), count_deleted=False)

    async def explain_failed_save(self, error: Exception) -> str:
        """Name the process and file in the way, if there are any. The sandbox must be thawed."""
        with suppress(WireError, KeyError, TypeError, IndexError):
            blocker = (await self.link.ask("process.blockers", 5))["blockers"][0]
            process, pid, path = (printable(blocker[key]) for key in ("process", "pid", "path"))
            return (
                f"Memory could not be saved, because {process} (process {pid}) still uses {path}, which was "
                "deleted. It can be saved again once that process lets go of it or ends."
            )
        return f"Memory could not be saved. {printable(error)}"

    def when_gone(self, then: Callable[["Machine"], Awaitable[None]]) -> asyncio.Task[None]:
        async def wait() -> None:
            if self.sandbox.alive:
                await processes.exited(self.sandbox.pid)
            await then(self)

        return asyncio.create_task(wait())

    async def destroy(self, why: WireError) -> None:
        self.link.close(why)
        await self.sandbox.destroy()
        await asyncio.to_thread(shutil.rmtree, self.sandbox.folder, ignore_errors=True)


def printable(value: object) -> str:
    """Text from a sandbox, made short and safe to put in a message or a log line."""
    return "".join(character if character.isprintable() else "?" for character in str(value)[:300])
