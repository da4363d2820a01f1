"""File operations. They act with root's rights, and what they create belongs to the user."""

import asyncio
import errno
import heapq
import os
import shutil
import stat
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import BinaryIO

from space_runtime.guest import file_metadata, procfs
from space_runtime.guest.account import HOME, Account, Identity, absolute
from space_runtime.guest.users import look_up
from space_runtime.wire import Message, Stream, WireError
from space_runtime.wire.framing import MAX_PAYLOAD

MAX_LISTED = 1000
UPLOAD_PREFIX = ".space-upload-"

_TYPES = {stat.S_IFREG: "file", stat.S_IFDIR: "folder", stat.S_IFLNK: "link"}


class Files:
    def __init__(self, account: Account) -> None:
        self._account = account
        # For watchers: the uploads that are being put in place, and whether each replaces a file.
        self.arriving: dict[str, bool] = {}
        self.on_arrival: Callable[[], None] = lambda: None

    async def stat(self, stream: Stream) -> Message:
        return self._as_asked(stream, self.entry(absolute(stream.args["path"])))

    async def list(self, stream: Stream) -> None:
        folder = absolute(stream.args["path"])
        after = os.fsencode(stream.args.get("after") or "")
        limit = min(stream.args.get("limit") or MAX_LISTED, MAX_LISTED + 1)
        names = await asyncio.to_thread(os.listdir, os.fsencode(folder))
        waiting = [name for name in names if name > after]
        heapq.heapify(waiting)
        table = file_metadata.load() if stream.args.get("detailed") else None
        # A name that vanishes must not leave the page short, or it would look like the last.
        while waiting and limit:
            with suppress(FileNotFoundError):
                entry = self.entry(os.path.join(folder, os.fsdecode(heapq.heappop(waiting))))
                await stream.send(entry if table is None else self.detailed(entry, table))
                limit -= 1

    async def read(self, stream: Stream) -> None:
        path = absolute(stream.args["path"])
        _require_regular(path, os.stat(path))
        with open(os.open(path, os.O_RDONLY | os.O_NONBLOCK), "rb", 0) as file:
            status = os.fstat(file.fileno())
            await stream.send(self.entry(path, status))
            # A file that grows ends where it did at the start. Those in /proc say that they are empty.
            left = status.st_size or 64 * 1024 * 1024
            while left and (data := file.read(min(left, MAX_PAYLOAD))):
                left -= len(data)
                await stream.send(data)

    async def write(self, stream: Stream) -> Message:
        path = absolute(stream.args["path"])
        if stream.args["path"].endswith("/"):
            raise WireError("is_a_folder", f"{path}/ names a folder, not a file.")
        target = os.path.realpath(path)
        with suppress(FileNotFoundError):
            _require_regular(path, os.stat(target))
        who = self._account.identity(stream.args.get("user"))
        with self.staging(target) as file:
            await receive_into(stream, file)
            self.make_folders(os.path.dirname(target), who)
            self.on_arrival()
            self.arriving[target] = os.path.exists(target)
            try:
                await asyncio.to_thread(self._put_in_place, file, target, who)
                if (metadata := stream.args.get("metadata")) is not None:
                    file_metadata.write(target, metadata)
                self.on_arrival()
            finally:
                self.arriving.pop(target, None)
        return self._as_asked(stream, self.entry(path, os.stat(target)))

    async def mkdir(self, stream: Stream) -> Message:
        path = absolute(stream.args["path"])
        self.make_folders(path, self._account.identity(stream.args.get("user")))
        return self._as_asked(stream, self.entry(path))

    async def move(self, stream: Stream) -> Message:
        source, destination = absolute(stream.args["source"]), absolute(stream.args["destination"])
        _refuse_vital(source)
        os.lstat(source)
        if destination.startswith(source + "/"):
            raise WireError("invalid", f"{source} can't be moved into itself.")
        if source != destination:
            if os.path.lexists(destination) and not stream.args.get("overwrite"):
                raise WireError("exists", f"{destination} already exists.")
            self.make_folders(os.path.dirname(destination))
            await asyncio.to_thread(_move, source, destination)
            file_metadata.follow(source, destination)
        return self._as_asked(stream, self.entry(destination))

    async def delete(self, stream: Stream) -> Message:
        path = absolute(stream.args["path"])
        _refuse_vital(path)
        await asyncio.to_thread(_remove, path)
        file_metadata.follow(path, None)
        return {}

    def entry(self, path: str, status: os.stat_result | None = None) -> Message:
        status = status or os.lstat(path)
        kind = _TYPES.get(stat.S_IFMT(status.st_mode), "other")
        return {
            "name": os.path.basename(path),
            "path": path,
            "type": kind,
            "size": status.st_size,
            "mode": stat.S_IMODE(status.st_mode),
            "modified_at": status.st_mtime,
            "owner": {0: "root", self._account.uid: "user"}.get(status.st_uid, str(status.st_uid)),
            "target": os.readlink(path) if kind == "link" else None,
        }

    def detailed(self, entry: Message, table: file_metadata.Table | None = None) -> Message:
        path, status = entry["path"], os.lstat(entry["path"])
        details = {
            "owner": _name("/etc/passwd", status.st_uid),
            "group": _name("/etc/group", status.st_gid),
            "size": status.st_size,
            "real_path": os.path.realpath(path),
            "real_type": "folder" if os.path.isdir(path) else "file" if os.path.exists(path) else "link",
            "metadata": file_metadata.read(path, file_metadata.load() if table is None else table),
        }
        return entry | {"details": details}

    def _as_asked(self, stream: Stream, entry: Message) -> Message:
        return self.detailed(entry) if stream.args.get("detailed") else entry

    def make_folders(self, path: str, who: Identity | None = None) -> None:
        missing = []
        while not os.path.isdir(path):
            if os.path.lexists(path):
                raise WireError("not_a_folder", f"{path} is not a folder.")
            missing.append(path)
            path = os.path.dirname(path)
        for folder in reversed(missing):
            with suppress(FileExistsError):
                os.mkdir(folder)
                self.give_to_user(folder, who)

    def give_to_user(self, path: str, who: Identity | None = None) -> None:
        who = who or self._account.identity(None)
        os.lchown(path, who.uid, who.gid)

    @contextmanager
    def staging(self, target: str) -> Iterator[BinaryIO]:
        """A scratch file on the target's disk. It has a name, since a nameless one blocks snapshots."""
        folder = target
        while not os.path.isdir(folder):
            folder = os.path.dirname(folder)
        path = os.path.join(folder, UPLOAD_PREFIX + os.urandom(8).hex())
        try:
            with open(path, "x+b") as file:
                yield file
        except OSError as error:
            if error.filename == path:
                error.filename = target
            raise
        finally:
            with suppress(OSError):
                os.unlink(path)

    def _put_in_place(self, staged: BinaryIO, target: str, who: Identity) -> None:
        try:
            old = os.stat(target)
        except FileNotFoundError:
            self.give_to_user(staged.name, who)
        else:
            # A rename would part the file from its other names, and from whoever has it open.
            if old.st_nlink > 1 or procfs.is_held(target):
                try:
                    return _overwrite(staged, target)
                except OSError as error:
                    if error.errno != errno.ETXTBSY:
                        raise
            os.chown(staged.name, old.st_uid, old.st_gid)
            os.chmod(staged.name, stat.S_IMODE(old.st_mode))
        os.replace(staged.name, target)


async def receive_into(stream: Stream, file: BinaryIO) -> None:
    async for item in stream:
        if isinstance(item, bytes):
            file.write(item)
    file.flush()


def _name(table: str, number: int) -> str:
    return (look_up(table, f"#{number}") or [str(number)])[0]


def _overwrite(source: BinaryIO, target: str) -> None:
    with open(target, "r+b") as file:
        # Claim the room first, so that a full disk leaves the old contents alone.
        if size := source.seek(0, os.SEEK_END):
            os.posix_fallocate(file.fileno(), 0, size)
        source.seek(0)
        shutil.copyfileobj(source, file)
        file.truncate()


def _require_regular(path: str, status: os.stat_result) -> None:
    if stat.S_ISDIR(status.st_mode):
        raise WireError("is_a_folder", f"{path} is a folder.")
    if not stat.S_ISREG(status.st_mode):
        raise WireError("invalid", f"{path} is a pipe, socket or device, not a file.")


def _refuse_vital(path: str) -> None:
    """An empty or mistyped path should not cost the whole session."""
    if path in ("/", "/home", HOME):
        raise WireError("forbidden", f"{path} can't be moved or deleted with a file call.")


def _is_folder(path: str) -> bool:
    return stat.S_ISDIR(os.lstat(path).st_mode)


def _remove(path: str) -> None:
    if _is_folder(path):
        shutil.rmtree(path)
    else:
        os.unlink(path)


def _move(source: str, destination: str) -> None:
    try:
        os.replace(source, destination)
    except OSError as error:
        # Into or out of /tmp, and any folder of the template, has to be copied.
        if error.errno != errno.EXDEV:
            raise
        copy = os.path.join(os.path.dirname(destination), UPLOAD_PREFIX + os.urandom(8).hex())
        try:
            _copy(source, copy)
            os.replace(copy, destination)
        except OSError:
            with suppress(OSError):
                _remove(copy)
            raise
        _remove(source)


def _copy(source: str, destination: str) -> None:
    status = os.lstat(source)
    if stat.S_ISDIR(status.st_mode):
        os.mkdir(destination)
        for name in os.listdir(source):
            _copy(os.path.join(source, name), os.path.join(destination, name))
    else:
        shutil.copyfile(source, destination, follow_symlinks=False)
    os.lchown(destination, status.st_uid, status.st_gid)
    shutil.copystat(source, destination, follow_symlinks=False)
