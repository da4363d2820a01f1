"""Folders as tar and zip archives, down and up."""

import asyncio
import gzip
import io
import lzma
import os
import shutil
import stat
import tarfile
import time
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import IO, Any, BinaryIO

from space_runtime.guest.account import absolute
from space_runtime.guest.files import Files, receive_into
from space_runtime.guest.restoring import restore
from space_runtime.guest.waiting import in_own_thread
from space_runtime.wire import Message, Stream, WireError

MAX_ENTRIES = 500_000

_DAMAGED = (tarfile.TarError, zipfile.BadZipFile, gzip.BadGzipFile, zlib.error, lzma.LZMAError, EOFError)
_BUFFER_BYTES = 128 * 1024


async def read(files: Files, stream: Stream) -> None:
    folder, form = absolute(stream.args["path"]), stream.args.get("format") or "tar"
    if form not in ("tar", "tar.gz", "zip"):
        raise WireError("invalid", "format: choose tar, tar.gz or zip.")
    status = os.stat(folder)
    if not stat.S_ISDIR(status.st_mode):
        raise WireError("not_a_folder", f"{folder} is not a folder.")
    await stream.send(files.entry(folder, status))
    await in_own_thread(partial(_pack, folder, form, _StreamWriter(stream)))


async def write(files: Files, stream: Stream) -> Message:
    if stream.args.get("format") == "restore":
        return await restore(stream)
    folder = absolute(stream.args["path"])
    with files.staging(folder) as archive:
        await receive_into(stream, archive)
        try:
            count = await in_own_thread(partial(_unpack, files, archive, folder))
        except _DAMAGED:
            raise WireError("invalid", "The body is not a whole tar or zip archive.") from None
    return {"path": folder, "entries": count}


class _StreamWriter(io.RawIOBase):
    """Lets a thread write to a stream, at the reader's pace."""

    def __init__(self, stream: Stream) -> None:
        self._stream = stream
        self._loop = asyncio.get_running_loop()

    def writable(self) -> bool:
        return True

    def write(self, data: Any) -> int:
        asyncio.run_coroutine_threadsafe(self._stream.send(bytes(data)), self._loop).result()
        return len(data)


def _walk(folder: str) -> Iterator[tuple[str, str]]:
    for parent, folders, others in os.walk(folder):
        folders[:] = sorted(name for name in folders if os.path.join(parent, name) not in ("/proc", "/sys"))
        for name in [*folders, *sorted(others)]:
            path = os.path.join(parent, name)
            yield path, os.path.relpath(path, folder)


def _pack(folder: str, form: str, raw: _StreamWriter) -> None:
    with io.BufferedWriter(raw, _BUFFER_BYTES) as output:
        if form == "zip":
            _pack_zip(folder, output)
        elif form == "tar":
            _pack_tar(folder, output)
        else:
            with gzip.GzipFile("", "wb", 1, output) as compressed:
                _pack_tar(folder, compressed)


def _pack_tar(folder: str, output: Any) -> None:
    with tarfile.open(fileobj=output, mode="w|") as archive:
        for path, name in _walk(folder):
            with suppress(FileNotFoundError):
                archive.add(path, name, recursive=False)


def _pack_zip(folder: str, output: BinaryIO) -> None:
    with zipfile.ZipFile(
        output, "w", zipfile.ZIP_DEFLATED, compresslevel=1, strict_timestamps=False
    ) as archive:
        for path, raw_name in _walk(folder):
            # Zip names have to be text.
            name = os.fsencode(raw_name).decode(errors="backslashreplace")
            with suppress(FileNotFoundError):
                mode = os.lstat(path).st_mode
                if stat.S_ISLNK(mode):
                    link = zipfile.ZipInfo(name)
                    link.external_attr = mode << 16
                    archive.writestr(link, os.fsencode(os.readlink(path)))
                elif stat.S_ISREG(mode) or stat.S_ISDIR(mode):
                    archive.write(path, name)


@dataclass(slots=True)
class _Member:
    name: str
    kind: str
    mode: int
    size: int
    modified_at: float
    target: str
    open: Callable[[], IO[bytes] | None]


def _tar_members(archive: tarfile.TarFile) -> Iterator[_Member]:
    kinds = {tarfile.DIRTYPE: "folder", tarfile.SYMTYPE: "link", tarfile.LNKTYPE: "hard link"}
    for info in archive:
        if kind := "file" if info.isreg() else kinds.get(info.type):
            opener = partial(archive.extractfile, info)
            yield _Member(info.name, kind, info.mode, info.size, info.mtime, info.linkname, opener)


def _zip_members(archive: zipfile.ZipFile) -> Iterator[_Member]:
    for info in archive.infolist():
        if info.flag_bits & 1:
            raise WireError("invalid", "The zip is protected by a password.")
        name = _zip_name(info)
        mode = info.external_attr >> 16 if info.create_system == 3 else 0
        kind = "folder" if name.endswith("/") else "link" if stat.S_ISLNK(mode) else "file"
        mode = stat.S_IMODE(mode) or (0o755 if kind == "folder" else 0o644)
        target = os.fsdecode(archive.open(info).read(4096)) if kind == "link" else ""
        modified_at = time.mktime((*info.date_time, 0, 0, -1))
        yield _Member(name, kind, mode, info.file_size, modified_at, target, partial(archive.open, info))


def _zip_name(info: zipfile.ZipInfo) -> str:
    name = info.filename
    if not info.flag_bits & 0x800:
        # macOS and Linux tools write UTF-8 without saying so.
        with suppress(UnicodeError):
            name = name.encode("cp437").decode()
    # Some Windows tools separate folders with backslashes.
    return name.replace("\\", "/") if info.create_system == 0 else name


def _unpack(files: Files, body: BinaryIO, folder: str) -> int:
    body.seek(0)
    is_zip = body.read(4) in (b"PK\3\4", b"PK\5\6")
    body.seek(0)
    if not is_zip:
        with tarfile.open(fileobj=body) as tar:
            return _extract(files, _checked(_tar_members(tar), folder), folder)
    with zipfile.ZipFile(body) as zipped:
        members = _checked(_zip_members(zipped), folder)
        try:
            damaged = zipped.testzip()
        except NotImplementedError:
            raise WireError("invalid", "The zip uses a compression method that is not supported.") from None
        if damaged:
            raise WireError("invalid", f"{damaged} is damaged in the zip.")
        return _extract(files, members, folder)


def _inside(name: str) -> str:
    if name.startswith("/") or ".." in name.split("/") or "\0" in name:
        raise WireError("invalid", f"The archive's entry {name!r} leads outside the folder.")
    return os.path.normpath(name)


def _checked(members: Iterator[_Member], folder: str) -> list[_Member]:
    """Read the whole archive first, so that a bad one changes nothing."""
    checked: dict[str, _Member] = {}
    for member in members:
        member.name = _inside(member.name)
        if member.kind == "hard link":
            member.target = _inside(member.target)
            if member.target not in checked or checked[member.target].kind == "folder":
                raise WireError("invalid", f"{member.name} links to a file that the archive lacks.")
            if member.target == member.name:
                continue
        if member.name != ".":
            checked[member.name] = member
        if len(checked) > MAX_ENTRIES:
            raise WireError("too_large", f"The archive has more than {MAX_ENTRIES} entries.")
    parents = {name for name, member in checked.items() if member.kind == "folder"} | {""}
    for name in checked:
        while (name := os.path.dirname(name)) not in parents:
            parents.add(name)
    for name in parents:
        path = os.path.join(folder, name).rstrip("/") or "/"
        if name in checked and checked[name].kind != "folder":
            raise WireError("invalid", f"The archive has entries below {name}, which is not a folder.")
        if os.path.lexists(path) and not os.path.isdir(path):
            raise WireError("not_a_folder", f"{path} is not a folder.")
    for name in checked.keys() - parents:
        if os.path.isdir(path := os.path.join(folder, name)) and not os.path.islink(path):
            raise WireError("is_a_folder", f"{path} is a folder, but not in the archive.")
    return list(checked.values())


def _extract(files: Files, members: list[_Member], folder: str) -> int:
    existing = folder
    while not os.path.isdir(existing):
        existing = os.path.dirname(existing)
    needed = sum(member.size for member in members if member.kind == "file")
    if needed > (free := shutil.disk_usage(existing).free):
        raise WireError("disk_limit", f"The archive unpacks to {needed} bytes, but only {free} are free.")
    files.make_folders(folder)
    for member in members:
        path = os.path.join(folder, member.name)
        if member.kind == "folder":
            files.make_folders(path)
        else:
            files.make_folders(os.path.dirname(path))
            _place(files, member, path, folder)
    for member in reversed(members):
        if member.kind in ("file", "folder"):
            path = os.path.join(folder, member.name)
            os.chmod(path, member.mode & 0o777)
            with suppress(OverflowError, ValueError):
                os.utime(path, (member.modified_at, member.modified_at))
    return len(members)


def _place(files: Files, member: _Member, path: str, folder: str) -> None:
    with suppress(FileNotFoundError):
        os.unlink(path)
    if member.kind == "link":
        os.symlink(member.target, path)
    elif member.kind == "hard link":
        os.link(os.path.join(folder, member.target), path, follow_symlinks=False)
    else:
        with member.open() or io.BytesIO() as source, open(path, "xb") as file:
            shutil.copyfileobj(source, file, _BUFFER_BYTES)
    files.give_to_user(path)
