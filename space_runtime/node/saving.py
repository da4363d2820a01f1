"""Taking a snapshot: files and memory from one instant, with the sandbox stalled as briefly as can be."""

import asyncio
import shutil
import time
from functools import partial
from pathlib import Path

from space_runtime.layer import InUse
from space_runtime.node.activity import Activity
from space_runtime.node.backends.base import BackendError
from space_runtime.node.inside.reading import Inside
from space_runtime.node.machine import Machine
from space_runtime.node.record import Record
from space_runtime.node.views import Views
from space_runtime.node.workspace import HOST_RESERVE, Workspace
from space_runtime.store import Manifest, MemoryImage, Vault, Writer
from space_runtime.wire import Message


class Saving:
    """One snapshot in the making. Use it as a context manager: `take_in`, `capture`, then `finish`."""

    def __init__(
        self,
        vault: Vault,
        workspace: Workspace,
        machine: Machine | None,
        activity: Activity,
        keep_free: int,
        inside: Inside | None,
    ) -> None:
        self._inside = inside
        self._vault = vault
        self._keep_free = keep_free
        self._workspace = workspace
        self._machine = machine
        self._image = workspace.folder / "image"
        self._activity = activity
        self._mark = activity.mark()
        self._authors: list[str] = []
        self._wanted_memory = False
        self._writer: Writer
        self._tree = ""
        self._has_memory = False
        self._memory_error: str | None = None
        self._stall_seconds = 0.0

    async def __aenter__(self) -> "Saving":
        self._writer = await asyncio.to_thread(
            lambda: self._vault.writer(keep_free=self._keep_free).__enter__()
        )
        return self

    async def __aexit__(self, *_: object) -> None:
        await asyncio.to_thread(self._writer.__exit__, None, None, None)
        await asyncio.to_thread(shutil.rmtree, self._image, ignore_errors=True)
        if self._machine:
            await self._machine.backend.after_save(self._machine.sandbox)

    async def take_in(self, *, exhaustive: bool = False, walk: bool = False) -> str:
        """Store what has changed so far. Exact only while nothing runs."""
        self._mark = self._activity.mark()
        with self._activity.reading():
            self._activity.stored_tree = self._tree = await self._read_layer(exhaustive, walk)
        self._authors = self._activity.journal.authors()
        return self._tree

    async def capture(self, *, memory: bool, stay_frozen: bool) -> None:
        self._wanted_memory = memory
        if not (machine := self._machine):
            return
        memory = memory and machine.backend.saves_memory
        measure = partial(machine.backend.memory_bytes, machine.sandbox)
        # Measuring is no reason to stall, but a guest that lists its files runs on, and may grow.
        held = await asyncio.to_thread(measure) if memory and not self._inside else None
        began = time.monotonic()
        thaw = True
        try:
            await machine.freeze()
            # gVisor writes files out as it saves. A guest that lists them should remember having done so.
            if self._inside:
                await self.take_in(exhaustive=stay_frozen)
            if memory:
                await self._save_memory(machine, measure() if held is None else held)
            if not self._inside:
                # After a pause the layer is removed, so nothing may be missed; and nobody waits for a thaw.
                await self.take_in(exhaustive=stay_frozen)
            thaw = not stay_frozen
        finally:
            if thaw:
                await machine.thaw()
            self._stall_seconds = time.monotonic() - began

    async def finish(self, record: Record, views: Views, order: Message) -> Message:
        """Compress, encrypt and write. The snapshot is durable when this returns."""
        activity = self._activity
        saved = {
            "manifest": None,
            "tree": self._tree,
            "has_memory": self._has_memory,
            "memory_error": self._memory_error,
            "stall_ms": round(self._stall_seconds * 1000),
            "authors": self._authors,
        }
        if not self.is_needless(order):
            saved["manifest"] = await asyncio.to_thread(self._write, record, views)
        saved |= await self.commit(order)
        if self._inside:
            await asyncio.to_thread(self._inside.layer.note_saved, self._tree)
        activity.saved(self._mark, memory=self._wanted_memory)
        return saved

    def is_needless(self, order: Message) -> bool:
        return not self._has_memory and self._tree == order.get("unless_tree")

    async def commit(self, order: Message) -> Message:
        """Adds the journal, if the order asks for it."""
        journal = None
        if (wish := order.get("journal")) is not None and (store := self._activity.journal.seal(wish)):
            journal = await asyncio.to_thread(store, self._writer)
        added = await asyncio.to_thread(self._writer.commit)
        return {"journal": journal, "stored_bytes": added, "last_pack": self._writer.last_pack}

    async def _read_layer(self, exhaustive: bool, walk: bool) -> str:
        if self._inside:
            return await self._inside.capture(self._machine, self._writer, walk=exhaustive or walk)
        return await asyncio.to_thread(
            self._workspace.layer.capture,
            self._writer,
            self._machine.files_being_written if self._machine else InUse,
            exhaustive=exhaustive or not self._machine,
        )

    async def _save_memory(self, machine: Machine, held_bytes: int) -> None:
        shutil.rmtree(self._image, ignore_errors=True)
        try:
            # Once as an image, and at worst once more in the store.
            needed = 2 * held_bytes + max(self._keep_free, HOST_RESERVE // 2)
            if self._workspace.host_is_full(needed):
                raise BackendError("The node's disk has too little room for it.")
            self._image.mkdir()
            await machine.save_memory(self._image, held_bytes)
            self._has_memory = True
        except (BackendError, OSError) as error:
            shutil.rmtree(self._image, ignore_errors=True)
            self._memory_error = await machine.explain_failed_save(error)

    def _write(self, record: Record, views: Views) -> str:
        memory = None
        if self._has_memory and self._machine:
            memory = MemoryImage(
                files={path.name: self._put(path) for path in sorted(self._image.iterdir())},
                backend=self._machine.backend.name,
                runtime=self._machine.backend.runtime(),
                interpreter=record.interpreter,
                guest=record.guest,
            )
        screens, processes = (
            data and self._writer.put_bytes(data) for data in (views.screens, views.processes)
        )
        manifest = Manifest(self._tree, record.template, memory, screens or None, processes or None)
        return self._writer.put_manifest(manifest)

    def _put(self, path: Path) -> str:
        with path.open("rb") as file:
            return self._writer.put_file(file.fileno())
