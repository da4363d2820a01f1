"""Which names changed, from inotify. A user gets few instances, so all layers share one."""

import contextlib
import functools
import os
import select
import struct
import threading
import time
from pathlib import Path

from space_runtime.host import libc
from space_runtime.layer import handles
from space_runtime.layer.nodes import Folder

MODIFY, ATTRIB, CLOSE_WRITE = 0x2, 0x4, 0x8
MOVED_FROM, MOVED_TO, CREATE, DELETE = 0x40, 0x80, 0x100, 0x200
APPEARED = CREATE | MOVED_TO
REPLACED = APPEARED | MOVED_FROM | DELETE
EVERYTHING = MODIFY | ATTRIB | CLOSE_WRITE | REPLACED

# Beyond this many changed names, a walk is no dearer than remembering them.
MOST_NAMES = 200_000

_OVERFLOW, _IGNORED, _ADD_TO_MASK = 0x4000, 0x8000, 0x20000000
_EVENT = struct.Struct("iIII")
_MOST_READS_AT_ONCE = 256
_PAUSE_SECONDS = 0.005

Events = dict[Folder, dict[bytes, int]]


class _Hub:
    def __init__(self) -> None:
        self.handle = libc.call("inotify_init1", os.O_NONBLOCK | os.O_CLOEXEC)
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
                data = os.read(self.handle, 2**16)
            except BlockingIOError:
                return
            offset = 0
            while offset < len(data):
                watch, mask, _, length = _EVENT.unpack_from(data, offset)
                offset += _EVENT.size + length
                if mask & _OVERFLOW:
                    self._lose()
                elif mask & _IGNORED:
                    self.owners.pop(watch, None)
                elif owner := self.owners.get(watch):
                    owner[0].note(owner[1], data[offset - length : offset].rstrip(b"\0"), mask)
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
        self._events: Events = {}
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
        masks = {upper: EVERYTHING, merged: MODIFY | ATTRIB | CLOSE_WRITE | _ADD_TO_MASK}
        hub = self._hub
        with hub.lock:
            if folder not in self._watches and (len(self._watches) + 1) * len(masks) > self._most:
                return False
            for handle, mask in masks.items():
                try:
                    watch = libc.call("inotify_add_watch", hub.handle, handles.path_of(handle).encode(), mask)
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
                    with contextlib.suppress(OSError):
                        libc.call("inotify_rm_watch", hub.handle, watch)

    def note(self, folder: Folder, name: bytes, mask: int) -> None:
        names = self._events.setdefault(folder, {})
        self._names += name not in names
        names[name] = names.get(name, 0) | mask
        if self._names > MOST_NAMES:
            self._events, self._names, self.lost = {}, 0, True

    def take(self) -> tuple[Events, bool]:
        """All events up to now, and whether some were lost."""
        with self._hub.lock:
            self._hub.drain()
            taken = self._events, self.lost
            self._events, self._names, self.lost = {}, 0, False
        return taken

    def close(self) -> None:
        for folder in list(self._watches):
            self.forget(folder)
        with self._hub.lock:
            self._hub.watchers.discard(self)
