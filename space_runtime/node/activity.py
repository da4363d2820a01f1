"""What a session has done since its last snapshot, so that the portal knows when the next one is due."""

import asyncio
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from space_runtime.node.guest_link import GuestLink
from space_runtime.node.journal import Journal
from space_runtime.node.unsaved import Unsaved
from space_runtime.wire import Message

_SAMPLE_SECONDS = 5
# Far less than the store's grace.
_UNLISTED_SECONDS = 60


@dataclass(frozen=True)
class Mark:
    """The moment at which a capture began."""

    at: float
    runs: int


class Activity:
    def __init__(self, layer_touched: Callable[[], bool], changed: Callable[[], None]) -> None:
        self.journal = Journal(self._command_ended)
        self.unsaved = Unsaved(self._has_changes, self.journal.acquit, changed)
        # The layer as last stored, and as last put into a snapshot. They differ after a look at the changes.
        self.stored_tree: str | None = None
        self._snapshot_tree: str | None = None
        self._unlisted = "", 0.0
        self._layer_touched = layer_touched
        self._not_reading = asyncio.Event()
        self._not_reading.set()
        self._runs = self._runs_at_files = self._runs_at_memory = self._runs_at_sample = 0
        self._cpu_seconds, self._sampled_at = 0.0, time.monotonic()
        self._listening: set[asyncio.Task[None]] = set()

    def status(self) -> Message:
        return {
            "memory": self._runs != self._runs_at_memory,
            "files": self._runs != self._runs_at_files,
            "command": self.unsaved.wanted,
            "journal": self.journal.waiting,
            "tree": self._snapshot_tree,
        }

    def listen(self, link: GuestLink) -> None:
        self._listening.add(task := asyncio.create_task(self.journal.follow(link)))
        task.add_done_callback(self._listening.discard)

    def observe(self, *, ran: bool, cpu_seconds: float, memory_mb: int) -> None:
        """Called about every second. A quiet stretch leaves no samples."""
        self._runs += ran
        self._cpu_seconds += cpu_seconds
        if (elapsed := time.monotonic() - self._sampled_at) >= _SAMPLE_SECONDS:
            if self._runs != self._runs_at_sample:
                self.journal.note_usage(self._cpu_seconds / elapsed, memory_mb)
            self._cpu_seconds, self._sampled_at, self._runs_at_sample = 0.0, time.monotonic(), self._runs

    def mark(self) -> Mark:
        return Mark(time.monotonic(), self._runs)

    @contextmanager
    def reading(self) -> Iterator[None]:
        """Around a capture of the layer, up to the setting of `stored_tree`."""
        self._not_reading.clear()
        try:
            yield
        finally:
            self._not_reading.set()

    def saved(self, mark: Mark, *, memory: bool) -> None:
        """Memory that could not be saved counts too: trying again is of no use until something has run."""
        self._snapshot_tree = self.stored_tree
        self._runs_at_files = mark.runs
        if memory:
            self._runs_at_memory = mark.runs
        self.journal.acquit(mark.at)
        self.unsaved.captured(mark.at)

    def note_unlisted(self, tree: str) -> None:
        """It was committed, though no snapshot keeps it."""
        self._unlisted = tree, time.monotonic()

    def is_still_stored(self, tree: str | None) -> bool:
        return tree == self._unlisted[0] and time.monotonic() - self._unlisted[1] < _UNLISTED_SECONDS

    def start_over(self) -> None:
        """The session's state was replaced by a stored one."""
        self.stored_tree = None
        self.saved(self.mark(), memory=True)

    def _command_ended(self) -> None:
        self._runs += 1
        self.unsaved.command_ended()

    async def _has_changes(self) -> bool:
        if self.stored_tree != self._snapshot_tree or await asyncio.to_thread(self._layer_touched):
            return True
        # A capture that has taken the changes meanwhile has left the layer looking untouched.
        await self._not_reading.wait()
        return self.stored_tree != self._snapshot_tree
