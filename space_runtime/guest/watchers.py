"""Watchers: what happens in a folder, from inotify."""

import asyncio
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from space_runtime.guest.account import absolute
from space_runtime.guest.files import UPLOAD_PREFIX, Files
from space_runtime.guest.waiting import Changes
from space_runtime.host import inotify
from space_runtime.wire import Message, Stream, WireError

MAX_WATCHERS = 64
_MAX_WAITING = 10_000

_MOVED_TO, _FOLDER_GONE, _OVERFLOW, _IS_FOLDER = 0x80, 0x400 | 0x800, 0x4000, 0x40000000
_KINDS = {0x2: "write", 0x4: "chmod", 0x40: "rename", _MOVED_TO: "create", 0x100: "create", 0x200: "remove"}


class Watcher:
    def __init__(self, args: Message, files: Files) -> None:
        self.changes = Changes()
        self.waiting: list[Message] = []
        self.overflowed = self.ended = False
        self._root = absolute(args["path"])
        self._recursive, self._with_entries = args.get("recursive"), args.get("entries")
        self._files = files
        self._folders: dict[int, str] = {}
        os.listdir(self._root)  # Raises unless it is a folder.
        self._fd = inotify.start()
        try:
            self._watch(self._root, is_new=False)
        except OSError:
            os.close(self._fd)
            raise
        asyncio.get_running_loop().add_reader(self._fd, self.catch_up)

    def close(self) -> None:
        asyncio.get_running_loop().remove_reader(self._fd)
        os.close(self._fd)

    def take(self) -> list[Message]:
        self.catch_up()
        if self.overflowed:
            self.overflowed, self.waiting = False, []
            raise WireError("too_large", f"Over {_MAX_WAITING:,} changes went unread, and are lost.")
        if self.ended and not self.waiting:
            raise WireError("not_found", f"{self._root} was moved or deleted.")
        taken, self.waiting = self.waiting, []
        return taken

    def catch_up(self) -> None:
        with suppress(BlockingIOError):
            for watch, mask, name in inotify.read(self._fd):
                self._hear(watch, mask, os.fsdecode(name))
            self.changes.announce()

    def _hear(self, watch: int, mask: int, name: str) -> None:
        self.overflowed |= bool(mask & _OVERFLOW)
        self.ended |= bool(mask & _FOLDER_GONE) and self._folders.get(watch) == self._root
        kind = next((kind for bit, kind in _KINDS.items() if mask & bit), None)
        if not (kind and name and watch in self._folders) or name.startswith(UPLOAD_PREFIX):
            return
        path = os.path.join(self._folders[watch], name)
        replaces = self._files.arriving.get(os.path.realpath(path)) if mask & _MOVED_TO else None
        # An upload comes by a rename, and is told as what it stands for.
        for each in {None: [kind], True: ["write"], False: ["create", "chmod", "write"]}[replaces]:
            self._tell(path, each)
        if kind in ("rename", "remove") and mask & _IS_FOLDER:
            for below in [each for each, at in self._folders.items() if f"{at}/".startswith(f"{path}/")]:
                inotify.unwatch(self._fd, below)
                del self._folders[below]
        if self._recursive and kind == "create" and mask & _IS_FOLDER:
            with suppress(OSError):
                self._watch(path, is_new=True)

    def _watch(self, top: str, *, is_new: bool) -> None:
        """A new folder may have been filled before it could be watched."""
        waiting = [top]
        while waiting:
            with suppress(FileNotFoundError):
                folder = waiting.pop()
                watch = inotify.watch(self._fd, folder, sum(_KINDS) | _FOLDER_GONE)
                self._folders[watch] = folder
                for entry in os.scandir(folder) if self._recursive else ():
                    if is_new and not entry.name.startswith(UPLOAD_PREFIX):
                        for kind in ["create", "write"] if entry.is_file() else ["create"]:
                            self._tell(entry.path, kind)
                    waiting += [entry.path] if entry.is_dir(follow_symlinks=False) else []

    def _tell(self, path: str, kind: str) -> None:
        self.overflowed |= len(self.waiting) >= _MAX_WAITING
        if not self.overflowed:
            change: Message = {"name": os.path.relpath(path, self._root), "kind": kind}
            self.waiting.append(change)
            if self._with_entries and kind not in ("remove", "rename"):
                with suppress(OSError):
                    change.update(entry=self._files.detailed(self._files.entry(path)))


class Watchers:
    def __init__(self, files: Files) -> None:
        self._files = files
        self._all: dict[str, Watcher] = {}
        files.on_arrival = self._catch_up

    async def create(self, stream: Stream) -> Message:
        return {"id": self._add(stream.args)}

    async def read(self, stream: Stream) -> None:
        for change in self._find(stream).take():
            await stream.send(change)

    async def delete(self, stream: Stream) -> Message:
        self._find(stream).close()
        del self._all[stream.args["id"]]
        return {}

    async def follow(self, stream: Stream) -> None:
        with self._passing(stream.args) as watcher:
            await stream.send({})
            while True:
                await watcher.changes.until(lambda: watcher.waiting or watcher.overflowed or watcher.ended)
                for change in watcher.take():
                    await stream.send(change)

    @contextmanager
    def _passing(self, args: Message) -> Iterator[Watcher]:
        name = self._add(args)
        try:
            yield self._all[name]
        finally:
            self._all.pop(name).close()

    def _add(self, args: Message) -> str:
        if len(self._all) >= MAX_WATCHERS:
            raise WireError(
                "too_many_streams", f"The session has {MAX_WATCHERS} watchers, which is the limit."
            )
        self._all[name := os.urandom(8).hex()] = Watcher(args, self._files)
        return name

    def _find(self, stream: Stream) -> Watcher:
        if watcher := self._all.get(stream.args["id"]):
            return watcher
        raise WireError("not_found", "No such watcher.")

    def _catch_up(self) -> None:
        for watcher in self._all.values():
            watcher.catch_up()
