"""Starting a session's sandbox: from its saved memory where that works, and otherwise from its files."""

import asyncio
import errno
import logging
import shutil
from collections.abc import Callable
from pathlib import Path

from space_runtime.node import views
from space_runtime.node.backends.base import Backend, BackendError, Plan
from space_runtime.node.machine import Machine, printable
from space_runtime.node.record import Record
from space_runtime.node.site import Site
from space_runtime.node.workspace import Workspace
from space_runtime.setup.guest_tree import GUEST_COMMAND, GUEST_PLACE, INTERPRETER_PLACE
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
    ) -> None:
        self._session = session
        self._site = site
        self._record = record
        self._workspace = workspace
        self._env = env
        self._equip = equip
        self._backend: Backend = site.backends[record.backend]

    async def run(self, vault: Vault, manifest: Manifest | None) -> Machine:
        """The layer already holds the right files. Sets the record's `processes_lost`.

        A store that is out of reach, or a full disk, fails the start: the next one may get the memory.
        """
        record = self._record
        if manifest and manifest.memory:
            try:
                return await self._from_memory(vault, manifest.memory)
            except (BackendError, CorruptData, OSError) as error:
                if isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT):
                    raise
                log.warning("Session %s lost its memory: %s", self._session, printable(error))
                record.processes_lost = self._explain(manifest.memory, error)
            # Its processes may have run, and written, before they were given up.
            await asyncio.to_thread(self._workspace.fill, vault, manifest.tree)
        elif manifest:
            record.processes_lost = "The snapshot holds files only."
        screens = None
        if manifest and manifest.terminals:
            try:
                screens = await asyncio.to_thread(vault.read_bytes, manifest.terminals)
            except CorruptData as error:
                log.warning("Session %s lost its terminals' screens: %s", self._session, error)
        machine = await self._start(self._site.interpreter, self._site.guest, image=None)
        if screens:
            await views.seed(machine.link, screens)
        return machine

    async def _from_memory(self, vault: Vault, memory: MemoryImage) -> Machine:
        if memory.backend != self._backend.name:
            raise BackendError(f"It was saved by the {memory.backend} backend.")
        image = self._workspace.folder / "image"
        try:
            await asyncio.to_thread(_fetch, vault, memory, image)
            return await self._start(memory.interpreter, memory.guest, image)
        finally:
            await asyncio.to_thread(shutil.rmtree, image, ignore_errors=True)

    async def _start(self, interpreter: str, guest: str, image: Path | None) -> Machine:
        record, workspace = self._record, self._workspace
        machine = Machine.new(
            self._session, self._site, self._backend, record.limits, workspace.folder / "run"
        )
        self._equip(machine)
        record.sandbox, record.interpreter, record.guest = machine.sandbox, interpreter, guest
        try:
            await machine.start(await asyncio.to_thread(self._prepare), self._env, image)
        except BaseException:
            await machine.destroy(WireError("start_failed", "The sandbox did not start."))
            await asyncio.to_thread(workspace.unmount_root)
            record.sandbox = None
            raise
        return machine

    def _prepare(self) -> Plan:
        record, workspace, folder_of = self._record, self._workspace, self._site.folder_of
        record.save(workspace.folder)
        workspace.mount_root(folder_of(record.template), self._backend.root_id_map())
        mounts = {INTERPRETER_PLACE: folder_of(record.interpreter), GUEST_PLACE: folder_of(record.guest)}
        return Plan(workspace.root, mounts, GUEST_COMMAND, record.limits)

    def _explain(self, memory: MemoryImage, error: Exception) -> str:
        here = self._backend.runtime()
        changed = [
            text for part, text in _RUNTIME_PARTS.items() if memory.runtime.get(part) != here.get(part)
        ]
        if changed and memory.backend == self._backend.name and isinstance(error, BackendError):
            return f"The snapshot's memory was saved with {' and '.join(changed)}, and did not load here."
        return f"The snapshot's memory could not be loaded. {printable(error)}"


def _fetch(vault: Vault, memory: MemoryImage, image: Path) -> None:
    shutil.rmtree(image, ignore_errors=True)
    image.mkdir()
    for name, address in memory.files.items():
        with (image / Path(name).name).open("xb") as file:
            vault.write_to(address, file.fileno())
