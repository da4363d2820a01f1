"""Named byte strings: all that the store asks of a folder or a bucket."""

import contextlib
import fcntl
import os
import shutil
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Protocol

from space_runtime.store.errors import StoreError

UNLIMITED = 2**62

_UNFINISHED = ".unfinished-"
_ABANDONED_AFTER_SECONDS = 3600


class Blobs(Protocol):
    """Names are separated by slashes. Readers and writers use `get`, `put`, `names` and `free_bytes`."""

    # Whether each call crosses a network.
    distant: bool

    def get(self, name: str, offset: int = 0, length: int | None = None) -> bytes | None:
        """None if there is no such blob; fewer bytes than asked if it ends sooner."""

    def put(self, name: str, *parts: bytes, replace: bool = True) -> None:
        """Atomic, and durable on return. Without `replace`, an existing blob wins."""

    def names(self, folder: str) -> list[str]:
        """The last part of the name of each blob in `folder`, including every finished `put`."""

    def age(self, name: str) -> float | None:
        """Seconds since the blob was written, or None if there is none."""

    def total_bytes(self, folder: str) -> int:
        """The size of all blobs in `folder`."""

    def free_bytes(self) -> int:
        """How much more would fit."""

    def adopt(self, name: str, source: "Blobs", source_name: str) -> None:
        """Copy a blob that never changes, sharing its bytes where possible."""

    def delete(self, name: str) -> None:
        """Safe to repeat."""

    def delete_folder(self, folder: str) -> None:
        """Safe to repeat."""

    def tidy(self, folder: str) -> None:
        """Remove what crashed calls of `put` left behind."""

    def exclusive(self, folder: str) -> contextlib.AbstractContextManager[None]:
        """Wait for a lock on an existing folder. It ends with its holder."""


class FolderBlobs:
    distant = False

    def __init__(self, root: Path) -> None:
        self._root = root.absolute()

    def get(self, name: str, offset: int = 0, length: int | None = None) -> bytes | None:
        try:
            handle = os.open(f"{self._root}/{name}", os.O_RDONLY)
            try:
                return os.pread(handle, os.fstat(handle).st_size if length is None else length, offset)
            finally:
                os.close(handle)
        except FileNotFoundError:
            return None
        except OSError as error:
            raise _failure("read", error) from error

    def put(self, name: str, *parts: bytes, replace: bool = True) -> None:
        path = self._root / name
        with _reported("written"):
            _make_folder(path.parent)
            handle, draft = tempfile.mkstemp(prefix=_UNFINISHED, dir=path.parent)
            try:
                with open(handle, "wb") as file:
                    file.writelines(parts)
                    file.flush()
                    os.fsync(handle)
                with contextlib.suppress(FileExistsError):
                    (os.replace if replace else os.link)(draft, path)
            finally:
                Path(draft).unlink(missing_ok=True)
            _sync(path.parent)

    def names(self, folder: str) -> list[str]:
        with _reported("read"), contextlib.suppress(FileNotFoundError):
            return [name for name in os.listdir(self._root / folder) if not name.startswith(".")]
        return []

    def age(self, name: str) -> float | None:
        with _reported("read"), contextlib.suppress(FileNotFoundError):
            return max(0.0, time.time() - (self._root / name).stat().st_mtime)
        return None

    def total_bytes(self, folder: str) -> int:
        total = 0
        for name in self.names(folder):
            with _reported("read"), contextlib.suppress(FileNotFoundError):
                total += os.stat(f"{self._root}/{folder}/{name}").st_size
        return total

    def free_bytes(self) -> int:
        with _reported("read"):
            return shutil.disk_usage(
                next(path for path in (self._root, *self._root.parents) if path.exists())
            ).free

    def adopt(self, name: str, source: Blobs, source_name: str) -> None:
        path = self._root / name
        if isinstance(source, FolderBlobs):
            with contextlib.suppress(OSError):  # Another file system, or one without links: copy.
                _make_folder(path.parent)
                os.link(source._root / source_name, path)
                _sync(path.parent)
                return
        if (data := source.get(source_name)) is None:
            raise StoreError(f"{source_name} disappeared while it was being copied.")
        self.put(name, data)

    def delete(self, name: str) -> None:
        path = self._root / name
        with _reported("written"), contextlib.suppress(FileNotFoundError):
            path.unlink()
            _sync(path.parent)

    def delete_folder(self, folder: str) -> None:
        path = self._root / folder
        with _reported("written"):
            while path.exists():
                with contextlib.suppress(FileNotFoundError):  # Someone else is deleting it too.
                    shutil.rmtree(path)

    def tidy(self, folder: str) -> None:
        for path in (self._root / folder).rglob(f"{_UNFINISHED}*"):
            name = str(path.relative_to(self._root))
            if (self.age(name) or 0) > _ABANDONED_AFTER_SECONDS:
                self.delete(name)

    @contextlib.contextmanager
    def exclusive(self, folder: str) -> Iterator[None]:
        with _reported("read"):
            handle = os.open(self._root / folder, os.O_RDONLY)
        try:
            fcntl.flock(handle, fcntl.LOCK_EX)
            yield
        finally:
            os.close(handle)


def byte_range(offset: int, length: int | None) -> str | None:
    """As HTTP's Range header says it."""
    if length is None:
        return f"bytes={offset}-" if offset else None
    return f"bytes={offset}-{offset + length - 1}"


def _failure(action: str, error: OSError) -> StoreError:
    return StoreError(f"The store could not be {action}: {error.strerror}.")


@contextlib.contextmanager
def _reported(action: str) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise _failure(action, error) from error


def _make_folder(path: Path) -> None:
    if not path.is_dir():
        _make_folder(path.parent)
        path.mkdir(mode=0o700, exist_ok=True)
        _sync(path.parent)


def _sync(folder: Path) -> None:
    handle = os.open(folder, os.O_RDONLY)
    try:
        os.fsync(handle)
    finally:
        os.close(handle)
