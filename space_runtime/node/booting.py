"""Starting a session's sandbox: from its saved memory where that works, and otherwise from its files."""

import asyncio
import errno
import logging
from collections.abc import Awaitable, Callable

from space_runtime.node import views
from space_runtime.node.backends.base import Backend, BackendError, Plan
from space_runtime.node.fetching import Fetching
from space_runtime.node.inside.layer import InnerLayer
from space_runtime.node.inside.machine import machine_type
from space_runtime.node.machine import Machine
from space_runtime.node.printable import printable
from space_runtime.node.record import Record
from space_runtime.node.site import Site
from space_runtime.node.workspace import Workspace
from space_runtime.store import CorruptData, Manifest, MemoryImage, Vault
from space_runtime.wire import WireError

log = logging.getLogger(__name__)

_RUNTIME_PARTS = {"build": "another build of the runtime", "cpu": "another kind of CPU"}


class Booting:
    """Notes each sandbox in the record before it starts, and leaves nothing running when it fails."""

    def __init__(
        self,
        session: str,
        site: Site,
        record: Record,
        workspace: Workspace,
        env: dict[str, str],
        equip: Callable[[Machine], None],
        inner: InnerLayer | None = None,
    ) -> None:
        self._inner = inner
        self._session = session
        self._site = site
        self._record = record
        self._workspace = workspace
        self._env = env
        self._equip = equip
        self._backend: Backend = site.backends[record.backend]

    async def run(
        self,
        vault: Vault,
        manifest: Manifest | None,
        fetching: Fetching,
        brief: Callable[[], Awaitable[None]],
    ) -> Machine:
        """A layer on the host already holds the right files. Sets the record's `processes_lost`.

        A store that is out of reach, or a full disk, fails the start: the next one may get the memory.
        """
        record = self._record
        if manifest and manifest.memory:
            try:
                return await self._from_memory(fetching, manifest.memory)
            except (BackendError, CorruptData, OSError) as error:
                if isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT):
                    raise
                log.warning("Session %s lost its memory: %s", self._session, printable(error))
                record.processes_lost = self._explain(manifest.memory, error)
            # Its processes may have run, and written, before they were given up.
            if self._inner:
                await asyncio.to_thread(self._workspace.remove)
            else:
                await asyncio.to_thread(self._workspace.fill, vault, manifest.tree)
        elif manifest:
            record.processes_lost = "The snapshot holds files only."
        screens = None
        if manifest and manifest.terminals:
            try:
                screens = await asyncio.to_thread(vault.read_bytes, manifest.terminals)
            except CorruptData as error:
                log.warning("Session %s lost its terminals' screens: %s", self._session, error)
        machine = await self.from_files(vault)
        if screens:
            await brief()  # A shell keeps the variables that it starts with.
            await views.seed(machine.link, screens)
        return machine

    async def from_files(self, vault: Vault | None) -> Machine:
        """It needs no vault where the files are already in place."""
        in_place = self._backend.keeps_files(self._workspace.kept)
        return await self._start(self._site.interpreter, self._site.guest, None, None if in_place else vault)

    async def _from_memory(self, fetching: Fetching, memory: MemoryImage) -> Machine:
        if memory.backend != self._backend.name:
            raise BackendError(f"It was saved by the {memory.backend} backend.")
        return await self._start(memory.interpreter, memory.guest, fetching)

    async def _start(
        self, interpreter: str, guest: str, fetching: Fetching | None, fill_from: Vault | None = None
    ) -> Machine:
        record, workspace = self._record, self._workspace
        machine = machine_type(self._backend).new(
            self._session, self._site, self._backend, record.limits, workspace.folder / "run"
        )
        self._equip(machine)
        record.sandbox, record.interpreter, record.guest = machine.sandbox, interpreter, guest
        try:
            plan = await asyncio.to_thread(self._prepare)  # While the image is still on its way.
            await machine.start(plan, self._env, fetching.image if fetching else None)
            if self._inner and fill_from:
                await self._inner.fill(machine.link, fill_from)
        except BaseException:
            await machine.destroy(WireError("start_failed", "The sandbox did not start."))
            await asyncio.to_thread(workspace.unmount_root)
            record.sandbox = None
            raise
        return machine

    def _prepare(self) -> Plan:
        record, workspace, folder_of = self._record, self._workspace, self._site.folder_of
        record.save(workspace.folder)
        root = folder_of(record.template)
        if self._backend.sees_layer:
            workspace.mount_root(root, self._backend.root_id_map())
            root = workspace.root
        return self._site.plan(root, record.interpreter, record.guest, record.limits, workspace.kept)

    def _explain(self, memory: MemoryImage, error: Exception) -> str:
        here = self._backend.runtime()
        changed = [
            text for part, text in _RUNTIME_PARTS.items() if memory.runtime.get(part) != here.get(part)
        ]
        if changed and memory.backend == self._backend.name and isinstance(error, BackendError):
            return f"The snapshot's memory was saved with {' and '.join(changed)}, and did not load here."
        return f"The snapshot's memory could not be loaded. {printable(error)}"
