"""Keeping the picture up to date. This looks at names and times, never at content."""

import asyncio
import errno
import os
import stat
import time
import weakref
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass

from space_runtime.guest.layer.picture import Folder, Seen
from space_runtime.host import inotify

_WRITES = inotify.MODIFY | inotify.ATTRIB | inotify.CLOSE_WRITE
_MOVES = inotify.MOVED_FROM | inotify.MOVED_TO | inotify.CREATE | inotify.DELETE
_MOST_NAMES = 100_000
_MOST_READS = 64
_LINK_ROUNDS = 2
_PAUSE_SECONDS = 0.05


@dataclass(frozen=True)
class Source:
    """Where the changes are: in an overlay's upper folder, or anywhere in the root."""

    handle: int
    is_upper: bool
    # Mount points, which are no part of the session's files.
    skipped: frozenset[bytes] = frozenset()
    root: str = "/"


class Scanner:
    """Its generators yield now and then, so that the guest can serve others meanwhile."""

    def __init__(self, source: Source) -> None:
        self.source = source
        self.root = Folder(None, b"", opaque=False)
        self.root_changed = False
        self.used_bytes = 0
        self._folders = {self.root}
        self._skipped: dict[Folder, set[bytes]] = {self.root: set(source.skipped)}
        self._watches: dict[int, Folder] = {}
        self._unwatched: set[Folder] = set()
        self._events: dict[Folder, dict[bytes, int]] = {}
        self._names = 0
        self._must_walk = True
        # The numbers of changed files that have several names.
        self._linked: set[int] = set()
        self._suspects: set[int] = set()
        # What the first walk of a root finds is the template.
        self._at_origin = not source.is_upper
        self._news: int | None = None
        with suppress(OSError):  # Without inotify, every look is a walk.
            self._news = inotify.start()
            weakref.finalize(self, os.close, self._news)
            self._listen()

    def scan(self, *, walk: bool) -> Iterator[None]:
        self._drain()
        walk, self._must_walk = walk or self._must_walk, False
        events, self._events, self._names = self._events, {}, 0
        try:
            yield from self._visit_all(events, set(self._folders if walk else self._unwatched))
            for _ in range(_LINK_ROUNDS):
                if not self._linked:
                    break
                # No event tells of a file's other names, and the node has to hear of them all together.
                self._suspects = set(self._linked)
                yield from self._visit_all({}, set(self._folders))
                self._linked -= self._suspects
        except BaseException:
            self._must_walk = True
            raise
        finally:
            self._suspects = set()
        self._at_origin = False

    def distrust(self, path: bytes) -> None:
        *above, name = path.split(b"/")[1:]
        folder: Folder | Seen | None = self.root
        for step in above:
            folder = folder.children.get(step) if isinstance(folder, Folder) else None
        if isinstance(folder, Folder) and name in folder.children:
            self.note(folder, name, inotify.MODIFY)

    def note(self, folder: Folder, name: bytes, mask: int) -> None:
        names = self._events.setdefault(folder, {})
        self._names += name not in names
        names[name] = names.get(name, 0) | mask
        if self._names > _MOST_NAMES:
            self._events, self._names, self._must_walk = {}, 0, True

    def _listen(self) -> None:
        loop = asyncio.get_running_loop()

        def hear(news: int) -> None:
            self._drain()
            # Lets the kernel merge a run of writes into one event.
            loop.remove_reader(news)
            loop.call_later(_PAUSE_SECONDS, self._listen)

        if self._news is not None:
            loop.add_reader(self._news, hear, self._news)

    def _drain(self) -> None:
        with suppress(BlockingIOError):
            for _ in range(_MOST_READS if self._news is not None else 0):
                for number, mask, name in inotify.read(self._news or 0):
                    self._must_walk |= bool(mask & inotify.OVERFLOW)
                    if mask & inotify.IGNORED:
                        self._watches.pop(number, None)
                    elif folder := self._watches.get(number):
                        self.note(folder, name, mask)
            self._must_walk = True

    def _visit_all(self, events: dict[Folder, dict[bytes, int]], whole: set[Folder]) -> Iterator[None]:
        waiting = [(folder, folder in whole) for folder in whole | events.keys()]
        while waiting:
            folder, entirely = waiting.pop()
            if folder not in self._folders:
                continue
            if (handle := folder.open(self.source.handle)) is None:
                self._unwatched.add(folder)
                continue
            try:
                masks = events.get(folder, {})
                names = masks.keys() - {b""}
                if entirely:
                    (self._unwatched.discard if self._watch(folder, handle) else self._unwatched.add)(folder)
                    names |= {*folder.children, *map(os.fsencode, os.listdir(handle))}
                self._see_folder(folder, os.fstat(handle))
                for name in names - self._skipped.get(folder, set()):
                    if new := self._look(folder, handle, name, masks.get(name, 0)):
                        waiting += ((each, True) for each in new.and_below())
                    yield
                if self._at_origin:
                    folder.original = frozenset(folder.children)
            finally:
                os.close(handle)

    def _watch(self, folder: Folder, handle: int) -> bool:
        if self._news is None:
            return False
        try:
            self._watches[inotify.watch(self._news, f"/proc/self/fd/{handle}", _WRITES | _MOVES)] = folder
            if self.source.is_upper:
                # An upper folder is silent on writes before Linux 6.5.
                self._watch_twin(self._news, folder)
        except OSError:
            return False
        return True

    def _watch_twin(self, news: int, folder: Folder) -> None:
        root = os.open(self.source.root, os.O_PATH)
        try:
            twin = folder.open(root)
        finally:
            os.close(root)
        if twin is None:
            raise FileNotFoundError
        try:
            self._watches[inotify.watch(news, f"/proc/self/fd/{twin}", _WRITES)] = folder
        finally:
            os.close(twin)

    def _see_folder(self, folder: Folder, status: os.stat_result) -> None:
        stamp = status.st_mode, status.st_mtime_ns, status.st_ctime_ns
        if stamp != folder.stamp and not self._at_origin:
            if folder.parent:
                folder.parent.mark(folder.name)
            else:
                self.root_changed = True
        folder.stamp = stamp

    def _look(self, folder: Folder, handle: int, name: bytes, mask: int) -> Folder | None:
        """Returns a folder that may be new."""
        known = folder.children.get(name)
        try:
            status = os.lstat(name, dir_fd=handle)
        except FileNotFoundError:
            self.drop(folder, name)
            return None
        if stat.S_ISDIR(status.st_mode):
            return self._look_at_folder(folder, handle, name, mask)
        times = status.st_mtime_ns, status.st_ctime_ns
        blocks = 0 if self._at_origin else status.st_blocks // max(status.st_nlink, 1)
        seen = Seen(status.st_mode, status.st_ino, status.st_nlink, status.st_size, *times, blocks)
        trusted = not mask & inotify.MODIFY and seen.number not in self._suspects
        if trusted and isinstance(known, Seen) and known[:-1] == seen[:-1]:
            return None
        self.drop(folder, name)
        folder.children[name] = seen
        if not self._at_origin:
            self.used_bytes += 512 * blocks
            self._note_links(seen)
            folder.mark(name)
        return None

    def _look_at_folder(self, folder: Folder, handle: int, name: bytes, mask: int) -> Folder | None:
        known = folder.children.get(name)
        opaque = _is_opaque(handle, name) if self.source.is_upper else not self._at_origin
        if isinstance(known, Folder) and (opaque == known.opaque or not self.source.is_upper):
            return known if mask & _MOVES else None
        self.drop(folder, name)
        folder.children[name] = new = Folder(folder, name, opaque=opaque)
        self._folders.add(new)
        inside = (path.partition(b"/") for path in self._skipped.get(folder, ()))
        if skipped := {rest for first, _, rest in inside if first == name and rest}:
            self._skipped[new] = skipped
        if opaque:
            folder.gone.add(name)
        if not self._at_origin:
            folder.mark(name)
        return new

    def drop(self, folder: Folder, name: bytes) -> None:
        if (node := folder.children.pop(name, None)) is None:
            return
        folder.mark(name)
        folder.gone.add(name)
        if name not in folder.original:
            folder.changed.discard(name)
        lost = [*node.and_below()] if isinstance(node, Folder) else []
        self._folders.difference_update(lost)
        self._unwatched.difference_update(lost)
        for each in (node, *(child for below in lost for child in below.children.values())):
            if isinstance(each, Seen):
                self.used_bytes -= 512 * each.blocks
                self._note_links(each)

    def _note_links(self, seen: Seen) -> None:
        if seen.links > 1 and not stat.S_ISCHR(seen.mode):  # Whiteouts are all one file.
            self._linked.add(seen.number)


def _is_opaque(handle: int, name: bytes) -> bool:
    try:
        path = b"/proc/self/fd/%d/%s" % (handle, name)
        return os.getxattr(path, "trusted.overlay.opaque", follow_symlinks=False) == b"y"
    except OSError as error:
        if error.errno in (errno.ENODATA, errno.ENOENT):
            return False
        raise


async def unhurried(work: Iterator[None]) -> None:
    """Runs a generator to its end, and lets other tasks have turns."""
    until = time.monotonic() + 0.02
    for _ in work:
        if time.monotonic() > until:
            await asyncio.sleep(0)
            until = time.monotonic() + 0.02
