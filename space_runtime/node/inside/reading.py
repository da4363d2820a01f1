"""Getting a session's files from its guest, or from what its sandbox left."""

import asyncio
import logging
import time
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager

from space_runtime.node.backends.base import BackendError
from space_runtime.node.booting import Booting
from space_runtime.node.inside.layer import InnerLayer
from space_runtime.node.inside.machine import GuestFault, InnerMachine
from space_runtime.node.machine import Machine
from space_runtime.node.printable import printable
from space_runtime.node.record import Record
from space_runtime.node.site import BACKENDS, Site
from space_runtime.node.workspace import Workspace
from space_runtime.store import Writer
from space_runtime.wire import WireError

log = logging.getLogger(__name__)

# A guest that never lists its files would otherwise never be paused, whatever its limits and budget.
FAILED_PAUSES = 3
_GRUDGE_SECONDS = 3 * 3600
_SEARCHES, SEARCH_SECONDS = 5, 1800


class Inside:
    def __init__(self, session: str, site: Site, record: Callable[[], Record], workspace: Workspace) -> None:
        self.layer = InnerLayer(workspace.folder, site.public, record().template, record().limits)
        self._session, self._site, self._record, self._workspace = session, site, record, workspace
        self._failed_pauses: list[float] = []
        self._failed_searches: list[float] = []

    async def capture(self, machine: Machine | None, writer: Writer, *, walk: bool) -> str:
        if isinstance(machine, InnerMachine) and machine.alive:
            self._failed_searches.clear()
            try:
                if machine.frozen:
                    await machine.freeze()  # It may only have been parked.
                return await self.layer.capture(await machine.reach(), writer, walk=walk)
            finally:
                if self._record().state == "frozen":
                    machine.park()
        if machine:
            raise BackendError("The sandbox has just ended.")
        record, failures = self._record(), self._failed_searches
        # Falling back to the last snapshot lets the disk be deleted, so a passing failure must not.
        hopeless = len(failures) >= _SEARCHES and failures[-1] - failures[0] >= SEARCH_SECONDS
        if hopeless or not BACKENDS[record.backend].keeps_files(self._workspace.kept):
            return await asyncio.to_thread(self.layer.last_saved, writer)
        if record.backend not in self._site.backends:
            raise BackendError(f"Its files wait on the node, which can't run {record.backend} just now.")
        try:
            return await self._search_remains(writer)
        except BackendError as error:
            log.warning("The disk of session %s could not be read: %s", self._session, printable(error))
            self._failed_searches = [*failures[: _SEARCHES - 1], time.monotonic()]
            raise

    @asynccontextmanager
    async def pausing(self, machine: Machine | None) -> AsyncIterator[None]:
        try:
            yield
        except GuestFault:
            if machine and not machine.fenced:
                now = time.monotonic()
                self._failed_pauses = [*(at for at in self._failed_pauses if now - at < _GRUDGE_SECONDS), now]
                if len(self._failed_pauses) >= FAILED_PAUSES:
                    self._record().reason = "Its sandbox was stopped, since it would not let itself be saved."
                    await machine.kill()
            raise
        self._failed_pauses.clear()

    async def _search_remains(self, writer: Writer) -> str:
        """The host never mounts a guest's disk, so a new sandbox, in which nothing runs, reads it."""
        record = self._record()
        booting = Booting(self._session, self._site, record, self._workspace, {}, lambda machine: None)
        machine = await booting.from_files(None)
        try:
            return await self.layer.capture(machine.link, writer, walk=True)
        finally:
            await machine.destroy(WireError("interrupted", "Its files have been read."))
            record.sandbox = None
