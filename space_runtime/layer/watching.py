"""Which names changed, from inotify. A user gets few instances, so all layers share one."""

import contextlib
import functools
import os
import select
import threading
import time
from pathlib import Path

from space_runtime.host import inotify
from space_runtime.host.inotify import ATTRIB, CLOSE_WRITE, CREATE, DELETE, MODIFY, MOVED_FROM, MOVED_TO
from space_runtime.layer import handles
from space_runtime.layer.nodes import Folder

APPEARED = CREATE | MOVED_TO
REPLACED = APPEARED | MOVED_FROM | DELETE
WRITTEN = MODIFY | ATTRIB | CLOSE_WRITE
EVERYTHING = WRITTEN | REPLACED

# Beyond this many changed names, a walk is no dearer than remembering them.
MOST_NAMES = 200_000

_MOST_READS_AT_ONCE = 64
_PAUSE_SECONDS = 0.005

Events = dict[Folder, dict[bytes, int]]


class _Hub:
    def __init__(self) -> None:
        self.handle = inotify.start()
        self.lock = threading.Lock()
        self.watchers: set[Watcher] = set()
        self.owners: dict[int, tuple[Watcher, Folder]] = {}
        threading.Thread(target=self._run, name="layer-events", daemon=True).start()

    def _run(self) -> None:
        ready = select.poll()
        ready.register(self.handle, select.POLLIN)
        while ready.poll():
            with self.lock:
                self.drain()
            time.sleep(_PAUSE_SECONDS)  # Lets the kernel merge a run of writes into one event.

    def drain(self) -> None:
        """Holding the lock, take in at least what was queued before the call."""
        for _ in range(_MOST_READS_AT_ONCE):
            try:
                events = list(inotify.read(self.handle))
            except BlockingIOError:
                return
            for watch, mask, name in events:
                if mask & inotify.OVERFLOW:
                    self._lose()
                elif mask & (inotify.IGNORED | inotify.UNMOUNTED):
                    self.owners.pop(watch, None)
                elif owner := self.owners.get(watch):
                    owner[0].note(owner[1], name, mask)
        self._lose()

    def _lose(self) -> None:
        for watcher in self.watchers:
            watcher.lost = True


_hub_for = functools.cache(lambda _process: _Hub())
_hub_lock = threading.Lock()


def most_watches() -> int:
    """One layer gets a quarter of the user's watches, so that it can't starve the others."""
    with contextlib.suppress(OSError, ValueError):
        return int(Path("/proc/sys/fs/inotify/max_user_watches").read_text()) // 4
    return 2048


class Watcher:
    """One layer's watches. Raises OSError if the user has no inotify instance left."""

    def __init__(self) -> None:
        with _hub_lock:
            self._hub: _Hub = _hub_for(os.getpid())
        self.lost = False
        # A name came and went before it was looked at. It may have been a hard link, to any file.
        self.name_passed = False
        self._events: Events = {}
        self._taken: Events = {}
        self._names = 0
        self._watches: dict[Folder, list[int]] = {}
        self._most = most_watches()
        with self._hub.lock:
            self._hub.watchers.add(self)

    def watch(self, folder: Folder, upper: int, merged: int) -> bool:
        """False if watches have run out. Call it before listing the folder.

        Only the upper side tells of copy-ups and whiteouts. But it is silent on writes before Linux 6.5,
        and since then may report them under another hard link's name, even one that is gone.
        """
        masks = {upper: EVERYTHING, merged: WRITTEN | inotify.ADD_TO_MASK}
        hub = self._hub
        with hub.lock:
            if folder not in self._watches and (len(self._watches) + 1) * len(masks) > self._most:
                return False
            for handle, mask in masks.items():
                try:
                    watch = inotify.watch(hub.handle, handles.path_of(handle), mask)
                except OSError:
                    return False
                if watch not in self._watches.setdefault(folder, []):
                    self._watches[folder].append(watch)
                if (owner := hub.owners.get(watch)) and owner[0] is not self:
                    owner[0].lost = True
                hub.owners[watch] = self, folder
        return True

    def forget(self, folder: Folder) -> None:
        hub = self._hub
        with hub.lock:
            for watch in self._watches.pop(folder, ()):
                # A moved folder keeps its watch, which may belong to its new place by now.
                if hub.owners.get(watch) == (self, folder):
                    del hub.owners[watch]
                    inotify.unwatch(hub.handle, watch)

    def note(self, folder: Folder, name: bytes, mask: int) -> None:
        names = self._events.setdefault(folder, {})
        self._names += name not in names
        before = names.get(name, 0)
        names[name] = before | mask
        # One that is only moved away appears elsewhere.
        if mask & (DELETE | MOVED_TO) and (before | self._taken.get(folder, {}).get(name, 0)) & APPEARED:
            self.name_passed = True
        if self._names > MOST_NAMES:
            self._events, self._names, self.lost = {}, 0, True

    def take(self) -> tuple[Events, bool]:
        """All events up to now, and whether some were lost. Call `looked` after looking at their names."""
        with self._hub.lock:
            self._hub.drain()
            self._taken, lost = self._events, self.lost
            self._events, self._names, self.lost = {}, 0, False
        return self._taken, lost

    def looked(self) -> None:
        with self._hub.lock:
            self._hub.drain()
            self._taken = {}

    def close(self) -> None:
        for folder in list(self._watches):
            self.forget(folder)
        with self._hub.lock:
            self._hub.watchers.discard(self)
