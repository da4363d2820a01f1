"""Putting stored files back. Nothing changes until all of them have arrived."""

import asyncio
import os
import shutil
import stat
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from typing import BinaryIO

from space_runtime.guest import procfs
from space_runtime.guest.account import absolute
from space_runtime.guest.body import Body
from space_runtime.guest.files import UPLOAD_PREFIX
from space_runtime.wire import Message, Stream

_under_way: set[asyncio.Future[Message]] = set()


@dataclass(slots=True)
class _Step:
    fields: Message
    # Where its file, link or pipe waits, and the offsets and sizes of what isn't holes in a file.
    staged: str
    data: list[tuple[int, int]] = field(default_factory=list)


async def restore(stream: Stream) -> Message:
    # Once begun, applying has to finish even if the link drops. Until then, reading fails by itself.
    work = asyncio.ensure_future(_restore(stream))
    _under_way.add(work)
    work.add_done_callback(_under_way.discard)
    return await asyncio.shield(work)


async def _restore(stream: Stream) -> Message:
    path = absolute(stream.args["path"])
    with _staging(path) as folder:
        steps = await _stage(Body(stream), folder)
        await asyncio.to_thread(_apply, steps)
    return {"path": path, "entries": len(steps)}


@contextmanager
def _staging(path: str) -> Iterator[str]:
    parent = os.path.dirname(path)
    while not os.path.isdir(parent):
        parent = os.path.dirname(parent)
    folder = os.path.join(parent, UPLOAD_PREFIX + os.urandom(8).hex())
    try:
        os.mkdir(folder, 0o700)
        yield folder
    except OSError as error:
        if str(error.filename).startswith(folder):
            error.filename = error.filename2 or path
        raise
    finally:
        shutil.rmtree(folder, ignore_errors=True)


async def _stage(body: Body, folder: str) -> list[_Step]:
    steps: list[_Step] = []
    files: dict[str, _Step] = {}
    line = await body.line()
    while (kind := line["do"]) != "commit":
        steps.append(step := _Step(line, os.path.join(folder, str(len(steps)))))
        if kind == "file":
            files[line["path"]] = step
            with open(step.staged, "xb") as file:
                line = await _receive(body, file, step)
            continue
        if kind == "link":
            os.symlink(line["target"], step.staged)
        elif kind == "hard link":
            first = files[line["target"]]
            os.link(first.staged, step.staged)
        elif kind == "pipe":
            os.mkfifo(step.staged)
        line = await body.line()
    return steps


async def _receive(body: Body, file: BinaryIO, step: _Step) -> Message:
    """Returns the line that follows the file."""
    offset = 0
    while (line := await body.line())["do"] in ("data", "hole"):
        if line["do"] == "data":
            file.seek(offset)
            file.write(await body.take(line["size"]))
            step.data.append((offset, line["size"]))
        offset += line["size"]
    file.truncate(offset)
    return line


def _apply(steps: list[_Step]) -> None:
    open_files = _open_but_not_mapped()
    for step in steps:
        kind, path = step.fields["do"], step.fields["path"]
        if kind == "delete":
            _remove(path)
            continue
        if kind == "folder":
            if not _is_folder(path):
                _remove(path)
                os.mkdir(path)
        elif kind == "file" and path in open_files and _has_one_name(path) and _has_one_name(step.staged):
            _overwrite(step, path)
        elif kind != "attributes":
            _set_attributes(step.staged, step.fields)
            if _is_folder(path):
                shutil.rmtree(path)
            os.replace(step.staged, path)
            continue
        _set_attributes(path, step.fields)


def _open_but_not_mapped() -> set[str]:
    """A new file would part these from their programs. One that is mapped must not change under them."""
    opened: set[str] = set()
    mapped: set[str] = set()
    for pid in procfs.pids():
        mapped.add(procfs.link(pid, "exe"))
        mapped.update(os.fsdecode(path) for _, path in procfs.mappings(pid))
        with suppress(OSError):
            opened.update(procfs.link(pid, f"fd/{number}") for number in os.listdir(f"/proc/{pid}/fd"))
    return opened - mapped


def _overwrite(step: _Step, path: str) -> None:
    with open(step.staged, "rb") as source, open(path, "wb") as target:
        for offset, size in step.data:
            source.seek(offset)
            target.seek(offset)
            target.write(source.read(size))
        target.truncate(source.seek(0, os.SEEK_END))
    os.unlink(step.staged)


def _set_attributes(path: str, fields: Message) -> None:
    # The owner comes first, since a change of owner clears setuid.
    os.lchown(path, fields["uid"], fields["gid"])
    if os.path.islink(path):
        return
    os.chmod(path, fields["mode"])
    with suppress(OSError):  # Not every backend has extended attributes.
        for name in os.listxattr(path):
            if name.startswith("user.") and name not in fields["xattrs"]:
                os.removexattr(path, name)
        for name, value in fields["xattrs"].items():
            os.setxattr(path, name, bytes.fromhex(value))


def _has_one_name(path: str) -> bool:
    with suppress(FileNotFoundError):
        status = os.lstat(path)
        return stat.S_ISREG(status.st_mode) and status.st_nlink == 1
    return False


def _is_folder(path: str) -> bool:
    return os.path.isdir(path) and not os.path.islink(path)


def _remove(path: str) -> None:
    with suppress(FileNotFoundError):
        (shutil.rmtree if _is_folder(path) else os.unlink)(path)
