"""Laying a snapshot's files over the template, in a sandbox where nothing has run yet."""

import errno
import os
import shutil
import stat
from contextlib import suppress

from space_runtime.guest.body import Body
from space_runtime.guest.layer.picture import FOLDER_FLAGS
from space_runtime.wire import Message
from space_runtime.wire.steps import raw

_PLAIN_KINDS = {"pipe": stat.S_IFIFO, "socket": stat.S_IFSOCK}


class Filling:
    """It holds one folder open, whatever the depth."""

    def __init__(self, body: Body, root: str, skipped: frozenset[bytes]) -> None:
        self._body = body
        self._root = os.open(root, FOLDER_FLAGS)
        self._here = os.dup(self._root)
        self._skipped = skipped
        self._deepest_skipped = max((path.count(b"/") + 1 for path in skipped), default=0)
        self._entered: list[Message] = []
        self._linked: dict[str, list[bytes]] = {}

    async def run(self) -> None:
        try:
            self._entered.append(await self._body.line())
            step = await self._body.line()
            while step["do"] != "end":
                step = await self._take(step)
        finally:
            os.close(self._here)
            os.close(self._root)

    async def _take(self, step: Message) -> Message:
        """Returns the next step."""
        kind, name = step["do"], raw(step.get("name", ""))
        if kind == "leave":
            _set_attributes(self._here, self._entered.pop())
            self._move(b"..")
        elif len(self._entered) <= self._deepest_skipped and b"/".join(self._path(name)) in self._skipped:
            return await self._pass_over(step)
        elif kind == "enter":
            if not self._is_folder(name):
                self._remove(name)
                os.mkdir(name, 0o700, dir_fd=self._here)
            self._entered.append(step)
            self._move(name)
        else:
            self._remove(name)
            if (group := step.get("group")) in self._linked:
                self._link(self._linked[step["group"]], name)
                return await self._pass_over(step)
            if group:
                self._linked[group] = self._path(name)
            if kind == "file":
                return await self._write(name, step)
            if kind != "gone":
                self._make_other(name, step)
        return await self._body.line()

    async def _write(self, name: bytes, step: Message) -> Message:
        handle = os.open(name, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600, dir_fd=self._here)
        with open(handle, "wb") as file:
            while (piece := await self._body.line())["do"] in ("data", "hole"):
                if piece["do"] == "data":
                    file.write(await self._body.take(piece["size"]))
                else:
                    file.truncate(file.seek(piece["size"], os.SEEK_CUR))
            file.flush()
            _set_attributes(handle, step)
        return piece

    async def _pass_over(self, step: Message) -> Message:
        depth = int(step["do"] == "enter")
        while (step := await self._body.line())["do"] in ("data", "hole") or depth:
            depth += (step["do"] == "enter") - (step["do"] == "leave")
            if step["do"] == "data":
                await self._body.take(step["size"])
        return step

    def _make_other(self, name: bytes, step: Message) -> None:
        here = self._here
        if step["do"] == "link":
            os.symlink(raw(step["target"]), name, dir_fd=here)
        else:
            os.mknod(name, _PLAIN_KINDS[step["do"]], dir_fd=here)
        os.chown(name, step["uid"], step["gid"], dir_fd=here, follow_symlinks=False)
        if step["do"] != "link":
            os.chmod(name, step["mode"], dir_fd=here)
        os.utime(name, ns=(step["mtime_ns"],) * 2, dir_fd=here, follow_symlinks=False)

    def _link(self, path: list[bytes], name: bytes) -> None:
        folder = os.dup(self._root)
        try:
            for step in path[:-1]:
                above, folder = folder, os.open(step, FOLDER_FLAGS, dir_fd=folder)
                os.close(above)
            os.link(path[-1], name, src_dir_fd=folder, dst_dir_fd=self._here, follow_symlinks=False)
        finally:
            os.close(folder)

    def _path(self, name: bytes) -> list[bytes]:
        return [*(raw(step["name"]) for step in self._entered[1:]), name]

    def _move(self, name: bytes) -> None:
        above, self._here = self._here, os.open(name, FOLDER_FLAGS, dir_fd=self._here)
        os.close(above)

    def _is_folder(self, name: bytes) -> bool:
        with suppress(FileNotFoundError):
            return stat.S_ISDIR(os.lstat(name, dir_fd=self._here).st_mode)
        return False

    def _remove(self, name: bytes) -> None:
        if self._is_folder(name):
            shutil.rmtree(name, dir_fd=self._here, onerror=_unless_mounted)
        else:
            with suppress(FileNotFoundError):
                os.unlink(name, dir_fd=self._here)


def _unless_mounted(_function: object, _path: object, failure: tuple[object, BaseException, object]) -> None:
    """A pod's /etc holds mount points, so that folder can be emptied but not removed."""
    if not (isinstance(error := failure[1], OSError) and error.errno in (errno.EBUSY, errno.ENOTEMPTY)):
        raise error


def _set_attributes(handle: int, step: Message) -> None:
    for name, value in step["xattrs"].items():
        try:
            os.setxattr(handle, raw(name), bytes.fromhex(value))
        except OSError as error:
            if error.errno != errno.EOPNOTSUPP:
                raise
    # The owner comes first, since a change of owner clears setuid.
    os.chown(handle, step["uid"], step["gid"])
    os.chmod(handle, step["mode"])
    os.utime(handle, ns=(step["mtime_ns"],) * 2)
