"""Fresh sandboxes that wait, stopped, for a new session. Each is booted by itself, and is given out once."""

import asyncio
import logging
import os
import time
from collections import Counter, deque
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from space_runtime.layer import remove_tree
from space_runtime.node.backends.base import BackendError
from space_runtime.node.booting import Booting
from space_runtime.node.limits import Limits
from space_runtime.node.machine import Machine
from space_runtime.node.printable import printable
from space_runtime.node.record import Record
from space_runtime.node.site import Site
from space_runtime.node.workspace import HOST_RESERVE, Workspace
from space_runtime.wire import Message, WireError

log = logging.getLogger(__name__)

SETTING, DEFAULT_SIZE, MAX_SIZE = "SPACE_WARM_POOL", 2, 1000

# A new session's first commands come at once, and should not have to share the CPU with a boot.
_CALM_SECONDS = 0.3
_SPARE_CORES = 4
_RETRY_SECONDS = 30
_REHEARSAL_SECONDS = 30


class Kind(NamedTuple):
    """All that is fixed when a sandbox boots."""

    backend: str
    template: str
    limits: Limits
    interpreter: str
    guest: str


@dataclass
class Spare:
    kind: Kind
    record: Record
    workspace: Workspace
    machine: Machine | None = None

    def move_to(self, workspace: Workspace) -> None:
        """In a thread. Its files become those of a workspace that has none yet."""
        workspace.folder.parent.mkdir(exist_ok=True)
        self.workspace.layer.close()
        self.workspace.folder.rename(workspace.folder)
        self.workspace = workspace
        workspace.layer.track(workspace.root)

    async def discard(self) -> None:
        if self.machine:
            await self.machine.destroy(WireError("interrupted", "The spare sandbox is not needed."))
        await asyncio.to_thread(self.workspace.remove)
        await asyncio.to_thread(remove_tree, self.workspace.folder)


class Pool:
    """It holds what the last few new sessions asked for. Its folder is laid out as that of the sessions."""

    def __init__(self, site: Site, folder: Path, size: int) -> None:
        self._site, self._folder, self._size = site, folder, size
        self._asked: deque[Kind] = deque(maxlen=size)
        self._ready: list[Spare] = []
        self._starts = 0
        self._calm_at = self._retry_at = 0.0
        self._news = asyncio.Event()
        self._closing = False

    @contextmanager
    def giving_way(self) -> Iterator[None]:
        """Around a session's start."""
        self._starts += 1
        try:
            yield
        finally:
            self._starts -= 1
            self._calm_at = time.monotonic() + _CALM_SECONDS
            self._news.set()

    def take(self, spec: Message) -> Spare | None:
        """The caller uses or discards it."""
        site = self._site
        if not ((backend := site.backends.get(spec["backend"])) and backend.dozes):
            return None
        limits = Limits.from_spec(spec["limits"])
        self._asked.append(kind := Kind(backend.name, spec["template"], limits, site.interpreter, site.guest))
        if spare := next((spare for spare in self._ready if spare.kind == kind), None):
            self._ready.remove(spare)
        return spare

    def forget(self) -> None:
        """The node has a new base template or guest."""
        self._asked.clear()
        self._news.set()

    def close(self) -> None:
        """`run` then removes all spares, and returns."""
        self._closing = True
        self._news.set()

    async def run(self) -> None:
        while self._ready or not self._closing:
            self._news.clear()
            try:
                pause = await self._step()
            except Exception as error:  # Sessions start without it, so it must not end the node.
                log.warning("The warm pool could not be kept: %s", printable(repr(error)))
                self._retry_at, pause = time.monotonic() + _RETRY_SECONDS, 0
            with suppress(TimeoutError):
                async with asyncio.timeout(pause):
                    await self._news.wait()

    async def _step(self) -> float | None:
        """Returns how long to wait for news, if not for ever."""
        asked = [] if self._closing else [*reversed(self._asked)]
        lacking = Counter((asked * self._size)[: self._size])
        for spare in self._ready:
            lacking[spare.kind] -= 1
            if lacking[spare.kind] < 0 or not (spare.machine and spare.machine.alive):
                self._ready.remove(spare)
                await spare.discard()
                return 0
        if not +lacking:
            return None
        now = time.monotonic()
        if now < self._retry_at or ((self._starts or now < self._calm_at) and not _has_cores_to_spare()):
            return max(self._retry_at - now, _CALM_SECONDS / 3)
        self._ready.append(await self._make(next(iter(+lacking))))
        return 0

    async def _make(self, kind: Kind) -> Spare:
        site, folder = self._site, self._folder / os.urandom(8).hex()
        spare = Spare(kind, Record(0, kind.backend, kind.template, kind.limits), Workspace(folder))

        def lay_out() -> None:
            folder.mkdir(parents=True)
            if spare.workspace.host_is_full(2 * HOST_RESERVE):
                raise BackendError("The node's disk is almost full.")
            spare.record.save(folder)
            spare.workspace.create(kind.limits.disk_mb if site.disk_images else None)
            spare.workspace.fill(site.public, None)

        try:
            await asyncio.to_thread(lay_out)
            booting = Booting("", site, spare.record, spare.workspace, {}, equip=lambda _: None)
            spare.machine = machine = await booting.from_files(None)
            with suppress(WireError):
                await machine.link.ask("rehearse", _REHEARSAL_SECONDS)
            machine.dozing.begin()
        except BaseException:
            await spare.discard()
            raise
        return spare


def _has_cores_to_spare() -> bool:
    runnable = int(Path("/proc/loadavg").read_text().split()[3].partition("/")[0])
    return len(os.sched_getaffinity(0)) - runnable >= _SPARE_CORES
