"""A session's layer as its guest has told of it."""

import asyncio
import json
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from space_runtime.node.guest_link import GuestLink
from space_runtime.node.inside import intake, outflow
from space_runtime.node.inside.machine import GuestFault
from space_runtime.node.limits import MIB, Limits
from space_runtime.node.printable import printable
from space_runtime.setup.cache import write_atomically
from space_runtime.store import Vault, Writer
from space_runtime.store.entries import Entry, EntryType
from space_runtime.store.folders import Folders
from space_runtime.store.writer import Receipt
from space_runtime.wire import Stream, WireError

# A guest gets this long, and more for all that it sends, so a trickle can't hold a snapshot up for ever.
PATIENCE_SECONDS = 120
_SLOWEST_BYTES_PER_SECOND = 20_000
_MOST_SECONDS = 1200
_SLACK = 16 * MIB
_ASK_SECONDS = 30


class InnerLayer:
    def __init__(self, folder: Path, public: Vault, template: str, limits: Limits) -> None:
        self._note = folder / "layer.json"
        self._public, self._template = public, template
        # Files grow while they are read, and a pod's disk limit is only watched.
        self._most_bytes = 3 * limits.disk_mb * MIB + 256 * MIB
        # The files as of the last snapshot, which is all that is left if the sandbox takes its own along.
        self.saved_tree: str | None = None
        with suppress(FileNotFoundError):
            self.saved_tree = json.loads(self._note.read_text())["tree"]
        self._tree = self.saved_tree
        self._receipt: Receipt | None = None
        # No less than what the names in `_tree` weigh, if that is known.
        self._weight: int | None = None
        self._weighed = 0

    def note_saved(self, tree: str | None) -> None:
        """Blocks."""
        if tree != self.saved_tree or not self._note.exists():
            write_atomically(self._note, json.dumps({"tree": tree}))
        self._tree = self.saved_tree = tree

    async def fill(self, link: GuestLink, vault: Vault) -> None:
        """A new sandbox gets the files of the last snapshot."""
        self._tree, self._receipt, self._weight = self.saved_tree, None, None
        try:
            with link.open("layer.fill", tree=self._tree) as stream:
                batches = outflow.batches(vault, self._tree) if self._tree else None
                while batches and (batch := await asyncio.to_thread(next, batches, None)) is not None:
                    await asyncio.wait_for(stream.send(batch), PATIENCE_SECONDS)
                await asyncio.wait_for(stream.reply(), 10 * PATIENCE_SECONDS)
        except (WireError, TimeoutError) as error:
            raise GuestFault(f"Its files could not be put in. {_words(error)}") from None

    async def is_touched(self, link: GuestLink) -> bool:
        with suppress(WireError):
            return (await link.ask("layer.touched", _ASK_SECONDS)).get("touched") is not False
        return True

    async def capture(self, link: GuestLink, writer: Writer, *, walk: bool) -> str:
        since = self._tree
        if since and not await asyncio.to_thread(writer.keep, since, self._receipt):
            since = None
        if since and (
            self._weight is None or self._weight > max(self._weighed + _SLACK, intake.MAX_WEIGHT // 2)
        ):
            # Changes only ever add to the estimate, so it is made anew before it would refuse any.
            self._weight = self._weighed = await asyncio.to_thread(intake.weigh, Folders(writer), since)
        try:
            with link.open("layer.changes", since=since, walk=walk) as stream:
                if (await asyncio.wait_for(stream.reply(), PATIENCE_SECONDS)).get("whole") is not False:
                    since = None
                weight = (self._weight or 0) if since else 0
                taking = intake.Intake(
                    writer, self._public.folders, _receiver(stream), self._most_bytes, weight
                )
                tree = await asyncio.to_thread(taking.run, self._template, since)
            self._tree, self._receipt, self._weight = tree, writer.receipt, taking.weight
            await link.ask("layer.stored", _ASK_SECONDS, tree=tree)
        except (WireError, TimeoutError, intake.BadListing) as error:
            raise GuestFault(f"The sandbox did not list its files. {_words(error)}") from None
        return tree

    def last_saved(self, writer: Writer) -> str:
        """Blocks."""
        if self.saved_tree is None:
            return writer.put_tree(Entry(EntryType.FOLDER, 0o755, data=writer.put_folder({})))
        if not writer.keep(self.saved_tree):
            raise WireError("unknown_session", "Its sandbox is gone, and took its files along.")
        return self.saved_tree


def _receiver(stream: Stream) -> Callable[[], bytes]:
    loop, waited = asyncio.get_running_loop(), 0.0

    async def receive() -> bytes:
        nonlocal waited
        allowed = (
            min(PATIENCE_SECONDS + stream.received_bytes / _SLOWEST_BYTES_PER_SECOND, _MOST_SECONDS) - waited
        )
        began = time.monotonic()
        item = await asyncio.wait_for(stream.receive(), min(allowed, PATIENCE_SECONDS))
        waited += time.monotonic() - began
        return item if isinstance(item, bytes) else b""

    return lambda: asyncio.run_coroutine_threadsafe(receive(), loop).result()


def _words(error: Exception) -> str:
    return "It stopped answering." if isinstance(error, TimeoutError) else printable(error)
