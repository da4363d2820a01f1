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
from space_runtime.node.backends.base import Backend, BackendError, Image, Plan, Sandbox
from space_runtime.node.cgroups import Cgroup
from space_runtime.node.dozing import Dozing
from space_runtime.node.guest_link import GuestLink
from space_runtime.node.limits import Limits
from space_runtime.node.printable import printable
from space_runtime.node.site import Site
from space_runtime.wire import Handler, WireError


class Machine:
    def __init__(self, session: str, backend: Backend, sandbox: Sandbox, limits: Limits) -> None:
        self.backend = backend
        self.sandbox = sandbox
        self.limits = limits
        self.dozing = Dozing(backend, sandbox)
        self.link = GuestLink()
        self.link.close(WireError("not_running", "The sandbox has not answered yet."))
        self.on_connect: Callable[[GuestLink], None] = lambda link: None
        self.on_thaw: Callable[[], None] = lambda: None
        self.handler: Handler | None = None
        # Raises while the node may run nothing.
        self.check_lease: Callable[[], None] = lambda: None
        self.freezes = 0
        self.frozen = False
        # While this is set, nothing thaws it.
        self.fenced = False
        self._moving = asyncio.Lock()
        self._session = session

    @classmethod
    def new(cls, session: str, site: Site, backend: Backend, limits: Limits, folder: Path) -> "Machine":
        name = f"space-{os.urandom(10).hex()}"
        cgroup = site.cgroups.child(name) if backend.is_local else Cgroup()
        return cls(session, backend, Sandbox(name, str(folder), str(backend.program), cgroup), limits)

    @property
    def alive(self) -> bool:
        return self.backend.is_alive(self.sandbox)

    async def kill(self) -> None:
        await self.backend.kill(self.sandbox)

    async def start(self, plan: Plan, env: dict[str, str], image: Image | None) -> None:
        """Return once the guest answers. After a failure, call `destroy`."""
        folder = Path(self.sandbox.folder)
        folder.mkdir()
        self.sandbox.cgroup.create(
            memory_bytes=self.backend.host_memory(self.limits),
            tasks=self.backend.host_tasks(self.limits),
        )
        with ExitStack() as stack:
            try:
                with guest_link.new_pipes(folder) as stdio:
                    complaints = stack.enter_context(guest_link.open_complaints(folder))
                    self.sandbox.pid = await self.backend.start(self.sandbox, plan, stdio, image)
                self.sandbox.birth = processes.birth(self.sandbox.pid)
                self.sandbox.cgroup.limit_cpu(self.limits.cpus)
                await self.connect(None if image else self.backend.hello_seconds, env=env)
            except (BackendError, WireError) as error:
                said = (complaints.read(65536) or b"").decode(errors="replace")
                raise BackendError(self.backend.gist(said).strip()[-300:] or str(error)) from None

    async def assign(self, session: str, folder: Path, env: dict[str, str]) -> None:
        """Make a spare, whose folder has been moved, a session's own."""
        self._session, self.sandbox.folder = session, str(folder)
        await self.connect(env=env)

    async def connect(self, timeout: float | None = None, **more: Any) -> None:
        self.link.close(WireError("interrupted", "The link to the sandbox was made anew."))
        self.link = GuestLink(self.handler, self.dozing.rouse)
        await self.link.connect(
            Path(self.sandbox.folder),
            timeout or Backend.hello_seconds,
            session=self._session,
            single_id=self.backend.identity.mode == "single",
            max_processes=self.limits.processes,
            **more,
        )
        self.on_connect(self.link)

    async def freeze(self) -> None:
        async with self._moving:
            self.freezes, self.frozen = self.freezes + 1, True
            self.dozing.rouse()
            # The quota would stretch the stall.
            self.sandbox.cgroup.limit_cpu(None)
            await self.backend.freeze(self.sandbox)

    async def halt(self) -> None:
        """Freeze it for long, whatever its guest says."""
        await self.freeze()
        self.park()

    async def thaw(self) -> None:
        async with self._moving:
            if not self.fenced:
                self.on_thaw()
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

    async def save_memory(self, image: Path, held_bytes: int) -> None:
        await self.backend.save_memory(self.sandbox, image, held_bytes)

    async def until_it_stirs(self) -> None:
        await self.backend.until_it_stirs(self.sandbox)

    def files_in_use(self) -> InUse:
        return in_use_by(processes.family(self.sandbox.pid))

    def files_being_written(self) -> InUse:
        return in_use_by(processes.family(self.sandbox.pid), count_deleted=False)

    async def explain_failed_save(self, error: Exception) -> str:
        """Name the process and file in the way, if there are any. It is frozen before and after."""
        await self.thaw()
        try:
            return await self._name_blocker() or self._failed_save(error)
        finally:
            await self.freeze()

    def _failed_save(self, error: Exception) -> str:
        return f"Memory could not be saved. {printable(error)}"

    async def _name_blocker(self) -> str | None:
        with suppress(WireError, KeyError, TypeError, IndexError):
            blocker = (await self.link.ask("process.blockers", 5))["blockers"][0]
            process, pid, path = (printable(blocker[key]) for key in ("process", "pid", "path"))
            return (
                f"Memory could not be saved, because {process} (process {pid}) still uses {path}, which was "
                "deleted. It can be saved again once that process lets go of it or ends."
            )
        return None

    def when_gone(self, then: Callable[["Machine"], Awaitable[None]]) -> asyncio.Task[None]:
        async def wait() -> None:
            await self.backend.until_gone(self.sandbox)
            await then(self)

        return asyncio.create_task(wait())

    async def destroy(self, why: WireError) -> None:
        self.link.close(why)
        await self.backend.destroy(self.sandbox)
        await asyncio.to_thread(shutil.rmtree, self.sandbox.folder, ignore_errors=True)
