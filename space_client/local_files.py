"""Files on this machine, on their way to and from a sandbox."""

import os
import shutil
import tarfile
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path, PurePosixPath
from typing import IO

from space_client.errors import ClientError

# Told the bytes so far, and how many there will be if that is known.
OnProgress = Callable[[int, int | None], object] | None

_PIECE_BYTES = 256 * 1024


def pieces(file: IO[bytes], on_progress: OnProgress) -> Iterator[bytes]:
    total, done = file.seek(0, os.SEEK_END), file.seek(0)
    while piece := file.read(_PIECE_BYTES):
        yield piece
        done += len(piece)
        if on_progress:
            on_progress(done, total)


def receiving(path: Path) -> AbstractContextManager[IO[bytes]]:
    """For a path that the user named, which may be a pipe or a device."""
    return (
        path.open("wb")
        if (path.exists() and not path.is_file()) or path.parent == Path("/dev")
        else replacing(path)
    )


@contextmanager
def replacing(path: Path) -> Iterator[IO[bytes]]:
    """Whole or not at all. A symlink there is replaced, not followed: a sandbox may have sent it."""
    draft = path.with_name(f".space-{os.urandom(6).hex()}")
    try:
        with draft.open("xb") as file:
            if path.is_file() and not path.is_symlink():
                shutil.copymode(path, draft)
            yield file
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def pack(folder: Path, into: IO[bytes]) -> None:
    with tarfile.open(fileobj=into, mode="w") as archive:
        for entry in sorted(folder.iterdir()):
            archive.add(entry, entry.name)


def unpack(file: IO[bytes], folder: Path) -> list[str]:
    """The archive is a sandbox's, so nothing in it may lead out of `folder`. Returns what was left out."""
    folder.mkdir(parents=True, exist_ok=True)
    root = folder.resolve()
    file.seek(0)
    left_out = []
    try:
        with tarfile.open(fileobj=file, mode="r:") as archive:
            for member in archive:
                path = _inside(root, member.name)
                if member.isdev() or (member.issym() and _leads_out(member.linkname, path.relative_to(root))):
                    left_out.append(member.name)
                else:
                    _create(archive, member, path)
        return left_out
    except (tarfile.TarError, KeyError, RecursionError):
        raise ClientError("The session sent a damaged archive.") from None


def _leads_out(target: str, link: Path) -> bool:
    """A later copy might follow it. After a name, which may be another link, `..` could lead anywhere."""
    parts = PurePosixPath(target).parts
    climbed = parts.count("..")
    return target.startswith("/") or ".." in parts[climbed:] or climbed >= len(link.parts)


def _inside(root: Path, name: str) -> Path:
    path = root.joinpath(*PurePosixPath(name).parts)
    if root not in path.parents or ".." in path.parts or Path(os.path.realpath(path.parent)) != path.parent:
        raise ClientError(
            f"{name!r} would be written through a link or outside the folder, so it was refused."
        )
    return path


def _create(archive: tarfile.TarFile, member: tarfile.TarInfo, path: Path) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    if member.isdir():
        path.mkdir(exist_ok=True)
    elif member.issym():
        path.unlink(missing_ok=True)
        path.symlink_to(member.linkname)
    elif (member.isreg() or member.islnk()) and (content := archive.extractfile(member)):
        with replacing(path) as copy:
            shutil.copyfileobj(content, copy)
        path.chmod(member.mode & 0o755 | 0o600)
