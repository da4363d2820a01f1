"""A sandbox's writable layer, seen from outside."""

import contextlib
import threading
import time
from collections.abc import Callable
from pathlib import Path

from space_runtime.layer import metadata
from space_runtime.layer.applying import Applying
from space_runtime.layer.in_use import InUse
from space_runtime.layer.nodes import Cursor
from space_runtime.layer.saving import Saving
from space_runtime.layer.scanner import Scanner
from space_runtime.store import Vault, Writer
from space_runtime.store.entries import Entry, EntryType
from space_runtime.store.sealing import parse_address
from space_runtime.store.writer import Receipt

# A write through a hard link that was made and removed between two looks names no file that still
# exists. Only a walk finds it. A layer this small is walked whenever that may have happened; a larger
# one only outside the frozen moment, and for at most a fiftieth of the time.
SMALL_LAYER_NAMES = 2000
WALK_REST_FACTOR = 50

_KEPT_RECEIPTS = 256
# Than to find out which files are open.
_QUICKER_TO_CHECK_ALL = 300
_MEASURING_REST_FACTOR = 4
_MEASURING_WAIT_SECONDS = 0.25


class Layer:
    """Thread-safe. It keeps no key, and no handle that would stop the overlay from being unmounted."""

    def __init__(self, upper: Path) -> None:
        self._upper = Path(upper)
        self._scanner = Scanner(self._upper)
        self._one_job = threading.Lock()
        self._mirror_lock = threading.Lock()
        # Every address in the mirror is part of this tree, if there is one.
        self._tree: str | None = None
        self._receipt: Receipt | None = None
        # Those of earlier trees spare the capture after a rewind a check of every address.
        self._receipts: dict[str, Receipt] = {}
        self._used_bytes = 0
        # As of the last `used_bytes`. Each name costs this process some 400 bytes.
        self.names = 0
        self._measure_again_at = 0.0

    def track(self, merged: Path) -> None:
        """Follow changes, once the overlay is mounted at `merged`. Without this, each capture is a walk.

        Nothing may write between an `apply` and this.
        """
        with self._one_job, self._mirror_lock:
            self._scanner.track(Path(merged))

    def close(self) -> None:
        """Stop following changes. What is known about the files stays, for `apply` or another `track`."""
        with self._one_job, self._mirror_lock:
            self._scanner.close()

    def note_thaw(self) -> None:
        """Call it before a sandbox runs on after an exhaustive capture. It never waits."""
        self._scanner.thawed = True

    def capture(
        self, writer: Writer, in_use: Callable[[], InUse] = InUse, *, exhaustive: bool = False
    ) -> str:
        """Store the layer and return its tree's address. Exact if nothing writes meanwhile.

        Call it while the sandbox runs, then with the same writer while it is frozen: the second call
        costs what changed in between. `exhaustive` is for a sandbox that is to stay frozen: it
        adds a walk, unless the events show that none is needed.
        """
        with self._one_job, self._mirror_lock:
            first_call = writer.receipt is not self._receipt
            if first_call:
                self._check_cached_addresses(writer)
            self._tree, self._receipt = None, writer.receipt
            listed_at = metadata.file_clock()
            use = in_use()
            scanner = self._scanner
            (scanner.refresh_exactly if exhaustive else scanner.refresh)(walk=not use.complete)
            if scanner.names_appeared and self._can_afford_walk(first_call):
                scanner.refresh(walk=True)
            self._tree = Saving(scanner, self._mirror_lock, writer, use, listed_at).run()
            self._receipts.pop(self._tree, None)
            self._receipts[self._tree] = writer.receipt
            if len(self._receipts) > _KEPT_RECEIPTS:
                del self._receipts[next(iter(self._receipts))]
            return self._tree

    def apply(self, vault: Vault, tree: str | None) -> None:
        """Make the folder equal to `tree`, or empty, and touch only what differs.

        Unmount the overlay first, and call `track` again afterwards. After a failure, call it again.
        A `close` before it costs a walk.
        """
        empty = Entry(EntryType.FOLDER, 0o755, mtime_ns=time.time_ns())
        root = vault.folders.root(parse_address(tree)) if tree else empty
        with self._one_job, self._mirror_lock:
            self._tree = self._receipt = None
            self._upper.mkdir(mode=0o700, parents=True, exist_ok=True)
            try:
                self._scanner.refresh_exactly()
                self._scanner.close()
                with Cursor(self._upper) as cursor, Cursor(self._upper) as link_cursor:
                    Applying(self._scanner.mirror, vault, cursor, link_cursor).run(root)
            except BaseException:
                self._scanner.close()
                self._scanner = Scanner(self._upper)
                raise
            self._scanner.at_rest = True
            self._tree, self._measure_again_at = tree, 0.0

    def is_touched(self) -> bool:
        """Whether a capture would probably find something new. It reads no file."""
        with self._one_job, self._mirror_lock:
            self._scanner.refresh()
            return bool(self._scanner.mirror.edited)

    def unchanged_tree(self, in_use: Callable[[], InUse]) -> str | None:
        """The tree of the last capture or `apply`, if a capture now would find just that."""
        with self._one_job, self._mirror_lock:
            scanner, mirror = self._scanner, self._scanner.mirror
            if len(mirror.inodes) <= _QUICKER_TO_CHECK_ALL:
                mirror.suspects.update(mirror.inodes.values())
            elif (use := in_use()).complete and not use.mapped and all(file.path for file in use.writing):
                mirror.suspects.update(mirror.open, *map(mirror.match, use.writing))
            else:
                return None
            scanner.refresh()
            must_walk = scanner.names_appeared and self._can_afford_walk(first_call=True)
            in_doubt = must_walk or mirror.unsure or not scanner.stamps_mapped_writes
            return None if in_doubt or mirror.edited or mirror.unread else self._tree

    def used_bytes(self, in_use: Callable[[], InUse] | None = None) -> int:
        """The space that the layer takes on disk. It costs what changed since the last look.

        With `in_use` it also counts deleted files that are still open, and holes filled through mmap.
        When looking would take long, the answer may be a few seconds old.
        """
        use = in_use() if in_use else InUse()
        began = time.monotonic()
        if began >= self._measure_again_at and self._mirror_lock.acquire(timeout=_MEASURING_WAIT_SECONDS):
            try:
                began, mirror = time.monotonic(), self._scanner.mirror
                mirror.suspects.update(mirror.open, *map(mirror.match, use.writing | use.mapped))
                with contextlib.suppress(FileNotFoundError):  # The layer was just removed.
                    self._scanner.refresh()
                self._used_bytes = mirror.blocks * 512
                self.names = mirror.names
            finally:
                self._mirror_lock.release()
            if (spent := time.monotonic() - began) > _MEASURING_WAIT_SECONDS:
                self._measure_again_at = time.monotonic() + spent * _MEASURING_REST_FACTOR
        return self._used_bytes + use.deleted_bytes

    def _check_cached_addresses(self, writer: Writer) -> None:
        """They may come from a writer that never committed, or have been collected since."""
        if self._tree and writer.keep(self._tree, self._receipts.get(self._tree)):
            return
        mirror = self._scanner.mirror
        for folder in mirror.folders:
            folder.address, folder.edited = None, set()
        mirror.edited |= mirror.folders
        for inode in mirror.inodes.values():
            if inode.entry and inode.entry.address and not writer.keep(inode.entry.data.hex()):
                mirror.distrust(inode)

    def _can_afford_walk(self, first_call: bool) -> bool:
        scanner = self._scanner
        if len(scanner.mirror.inodes) + len(scanner.mirror.folders) <= SMALL_LAYER_NAMES:
            return True
        return first_call and time.monotonic() - scanner.walked_at > scanner.walk_seconds * WALK_REST_FACTOR


def capture_folder(writer: Writer, path: Path) -> str:
    """Store a plain folder, such as a template, and return its tree's address."""
    return Layer(path).capture(writer)


def restore_folder(vault: Vault, tree: str, path: Path) -> None:
    """Make a plain folder, which need not exist yet, equal to a stored tree."""
    Layer(path).apply(vault, tree)
