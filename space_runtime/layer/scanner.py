"""Keeping a mirror up to date with its folder. This looks at names and signatures, never at content."""

import contextlib
import errno
import os
import stat
import time
from pathlib import Path

from space_runtime.host import inotify
from space_runtime.layer import handles, watching
from space_runtime.layer.mirror import Mirror
from space_runtime.layer.nodes import WHITEOUT, Cursor, Folder, in_tree_order
from space_runtime.layer.watching import Events, Watcher

_SUSPECT_ROUNDS = 3


class Scanner:
    def __init__(self, upper: Path) -> None:
        self.upper = upper
        self.mirror = Mirror(self._dropped)
        # A name that came and went may have been a hard link, and no event tells to which file.
        self.names_appeared = False
        # Something may have been missed since the last look at which nothing ran.
        self._in_doubt = True
        # A look has settled such doubts, but a process may still hold a handle to a name that is gone.
        self._settled_doubts = False
        # Processes have run on since that look. Set without a lock.
        self.thawed = False
        # Nothing has run since the mirror was made exact.
        self.at_rest = False
        self.walked_at = self.walk_seconds = 0.0
        # On tmpfs a write through a mapping may move no time at all.
        self.stamps_mapped_writes = True
        self._watcher: Watcher | None = None
        self._merged: Path | None = None
        self._unwatched: set[Folder] = set()
        self._must_walk = True

    def track(self, merged: Path) -> None:
        at_rest, self.at_rest = self.at_rest, False
        self.close()
        with contextlib.suppress(OSError):  # Without inotify, every refresh is a walk.
            self._watcher, self._merged = Watcher(), merged
            if at_rest:
                self._watch_all(merged)
                self._must_walk = self._in_doubt = self._settled_doubts = False

    def close(self) -> None:
        if self._watcher:
            self._watcher.close()
        self._watcher = self._merged = None
        self._must_walk = True

    def refresh_exactly(self, *, walk: bool = False) -> None:
        """Misses nothing, if nothing runs. It walks only if events may not have told everything."""
        mirror = self.mirror
        if self.thawed:
            self.thawed, self._in_doubt = False, self._in_doubt or self._settled_doubts
        mirror.suspects |= mirror.open | mirror.doubtful
        walked = self.refresh(walk=walk or self._in_doubt)
        if self._in_doubt and not walked:
            self.refresh(walk=True)
        self._settled_doubts |= self._in_doubt or bool(mirror.doubtful)
        self._in_doubt = self.names_appeared = False
        mirror.doubtful.clear()

    def refresh(self, *, walk: bool = False) -> bool:
        """Returns whether it walked."""
        mirror, began, self.at_rest = self.mirror, time.monotonic(), False
        events, lost = self._watcher.take() if self._watcher else ({}, True)
        if lost or self._must_walk:
            walk = self._in_doubt = True
            self.stamps_mapped_writes = handles.file_system(self.upper) != handles.TMPFS
            # A write that was under way at the last capture ends without moving any time.
            for inode in mirror.open:
                mirror.distrust(inode)
        self._must_walk = True  # If this fails halfway, the events are gone.
        if events or walk or self._unwatched:
            self._scan(events, set(mirror.folders if walk else self._unwatched))
        self.check_suspects()
        if watcher := self._watcher:
            watcher.looked()
            if watcher.name_passed:
                watcher.name_passed, self._in_doubt = False, True
        self._must_walk = False
        if walk:
            self.names_appeared = False
            self.walked_at = time.monotonic()
            self.walk_seconds = self.walked_at - began
        return walk

    def check_suspects(self) -> None:
        mirror = self.mirror
        for _ in range(_SUSPECT_ROUNDS):
            events: Events = {}
            for inode in mirror.suspects:
                # With more names than links, some name is out of date. Otherwise one will do.
                for folder, name in inode.names:
                    events.setdefault(folder, {})[name] = 0
                    if len(inode.names) <= inode.links:
                        break
            mirror.suspects.clear()
            if events:
                self._scan(events, set())
        mirror.forget_nameless()

    def _scan(self, events: Events, whole: set[Folder]) -> None:
        with contextlib.ExitStack() as stack:
            upper = stack.enter_context(Cursor(self.upper))
            merged = None
            with contextlib.suppress(FileNotFoundError):  # The files outlast their mount point.
                merged = stack.enter_context(Cursor(self._merged)) if self._merged else None
            for start in in_tree_order(whole | events.keys()):
                waiting = [(start, start in whole)] if start in whole or start in events else []
                while waiting:
                    folder, entirely = waiting.pop()
                    if folder in self.mirror.folders:
                        found = self._visit(upper, merged, folder, events.get(folder, {}), entirely)
                        waiting += ((new, True) for new in found)

    def _visit(
        self, upper: Cursor, merged: Cursor | None, folder: Folder, masks: dict[bytes, int], entirely: bool
    ) -> list[Folder]:
        """Returns the new folders in it."""
        handle = upper.open(folder)
        status = None if handle is None else os.fstat(handle)
        if handle is None or status is None or (folder.parent and status.st_ino != folder.number):
            self._unwatched.add(folder)
            self._in_doubt = True
            return []
        names = masks.keys() - {b""}
        if entirely:
            watched = self._watch(folder, handle, merged)
            (self._unwatched.discard if watched else self._unwatched.add)(folder)
            self.names_appeared |= not watched
            self._in_doubt = True  # Anything may have happened in it while it had no watch.
            status = os.fstat(handle)
            names |= folder.children.keys() | handles.names_in(handle)
        self.mirror.see_folder(folder, handle, status)
        found = (self._look(folder, handle, name, masks.get(name, 0)) for name in names)
        return [new for new in found if new]

    def _watch_all(self, merged: Path) -> None:
        self.stamps_mapped_writes = handles.file_system(self.upper) != handles.TMPFS
        with Cursor(self.upper) as upper, Cursor(merged) as twin:
            self._unwatched = {
                folder
                for folder in in_tree_order(self.mirror.folders)
                if (handle := upper.open(folder)) is None or not self._watch(folder, handle, twin)
            }

    def _watch(self, folder: Folder, handle: int, merged: Cursor | None) -> bool:
        with contextlib.suppress(OSError):  # An overlay can refuse what its upper folder allows.
            if self._watcher and merged and (twin := merged.open(folder)) is not None:
                return self._watcher.watch(folder, handle, twin)
        return False

    def _look(self, folder: Folder, handle: int, name: bytes, mask: int) -> Folder | None:
        mirror = self.mirror
        self.names_appeared |= bool(mask & watching.APPEARED)
        try:
            status = os.lstat(name, dir_fd=handle)
            target = os.readlink(name, dir_fd=handle) if stat.S_ISLNK(status.st_mode) else b""
        except OSError as error:
            if error.errno not in (errno.ENOENT, errno.EINVAL):
                raise
            self.names_appeared |= bool(mask & watching.WRITTEN)
            mirror.drop(folder, name)
            return None
        if stat.S_ISDIR(status.st_mode):
            known = folder.children.get(name)
            if isinstance(known, Folder) and known.number == status.st_ino and not mask & watching.REPLACED:
                return None
            return mirror.add_folder(folder, name, status.st_ino)
        inode = mirror.see(folder, name, status, target)
        if mask & watching.WRITTEN and inode is WHITEOUT:
            self._in_doubt = True  # The kernel may have merged the events of a name's coming and going.
        elif mask & inotify.CLOSE_WRITE and inode.names:
            # Before Linux 6.5, a mapping that outlives its handle ends in silence.
            mirror.doubtful.add(inode)
        if mask & inotify.MODIFY or (mask & inotify.CLOSE_WRITE and not self.stamps_mapped_writes):
            mirror.distrust(inode)
        return None

    def _dropped(self, folder: Folder) -> None:
        self._unwatched.discard(folder)
        if self._watcher:
            self._watcher.forget(folder)
