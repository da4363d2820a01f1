"""One layer of an OCI image, applied to the root folder. Call it only inside a chroot."""

import bz2  # noqa: F401 (tarfile imports these late, when the chroot has hidden them)
import lzma  # noqa: F401
import os
import posixpath
import shutil
import tarfile
import zlib  # noqa: F401
from contextlib import suppress
from typing import BinaryIO

_WHITEOUT, _OPAQUE = ".wh.", ".wh..wh..opq"


def apply_layer(file: BinaryIO) -> None:
    """Devices, pipes and extended attributes are left out."""
    added: set[str] = set()
    folders: list[tuple[str, tarfile.TarInfo]] = []
    with tarfile.open(fileobj=file, mode="r|*") as tar:
        for member in tar:
            folder, name = posixpath.split(_absolute(member.name))
            path = posixpath.join(folder, name)
            if name == _OPAQUE:
                _clear(folder, added)
            elif name.startswith(_WHITEOUT):
                hidden = posixpath.join(folder, name.removeprefix(_WHITEOUT))
                if name.removeprefix(_WHITEOUT).strip(".") and hidden not in added:
                    _remove(hidden)
            elif name and not member.isdev():
                os.makedirs(os.path.realpath(folder), exist_ok=True)
                _create(tar, member, path)
                folders += [(path, member)] if member.isdir() else []
                while path != "/" and path not in added:
                    added.add(path)
                    path = posixpath.dirname(path)
    for path, member in reversed(folders):
        if _is_folder(path):
            _set_attributes(path, member)


def _absolute(name: str) -> str:
    return "/" + posixpath.normpath("/" + name).lstrip("/")


def _create(tar: tarfile.TarFile, member: tarfile.TarInfo, path: str) -> None:
    if member.isdir() and _is_folder(path):
        return
    _remove(path)
    if member.isdir():
        os.mkdir(path)
    elif member.islnk():
        os.link(_absolute(member.linkname), path, follow_symlinks=False)
    elif member.issym():
        os.symlink(member.linkname, path)
    elif content := tar.extractfile(member):
        with open(path, "xb") as copy:
            shutil.copyfileobj(content, copy)
        _set_attributes(path, member)


def _set_attributes(path: str, member: tarfile.TarInfo) -> None:
    # A node without subordinate ids has no other owners to give.
    with suppress(OSError, OverflowError):
        if member.uid or member.gid:
            os.chown(path, member.uid, member.gid)
    os.chmod(path, member.mode & 0o7777)
    with suppress(OSError, OverflowError, ValueError):
        os.utime(path, (member.mtime, member.mtime))


def _is_folder(path: str) -> bool:
    return os.path.isdir(path) and not os.path.islink(path)


def _remove(path: str) -> None:
    if _is_folder(path):
        shutil.rmtree(path)
    elif os.path.lexists(path):
        os.unlink(path)


def _clear(folder: str, added: set[str]) -> None:
    """Of all that the layers below have put there."""
    waiting = [folder] if os.path.isdir(folder) else []
    while waiting:
        for entry in list(os.scandir(waiting.pop())):
            if entry.path not in added:
                _remove(entry.path)
            elif entry.is_dir(follow_symlinks=False):
                waiting.append(entry.path)
