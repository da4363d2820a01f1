"""The cache folder: shared by data folders and by processes, and safe to delete between runs."""

import fcntl
import hashlib
import os
import tempfile
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from pathlib import Path

Progress = Callable[[str], None]


def default_cache() -> Path:
    if chosen := os.environ.get("SPACE_CACHE_DIR"):
        return Path(chosen).expanduser().absolute()
    shared = Path(os.environ.get("XDG_CACHE_HOME", ""))
    return (shared if shared.is_absolute() else Path.home() / ".cache") / "space-portal"


def require_own(cache: Path) -> None:
    """Programs in the cache get run, so no other user may have put them there."""
    for path in [cache, *cache.iterdir()] if cache.is_dir() else []:
        with suppress(FileNotFoundError):
            if path.lstat().st_uid not in (0, os.geteuid()):
                raise PermissionError(f"{path} belongs to another user.")


def private_folder(path: Path) -> Path:
    """Templates hold setuid programs and apt sources may hold passwords, so other users stay out."""
    path.mkdir(mode=0o700, parents=True, exist_ok=True)
    return path


@contextmanager
def locked(path: Path, progress: Progress | None = None) -> Iterator[int]:
    """Hold a lock that dies with its holders. A child that inherits the yielded handle is one of them."""
    private_folder(path.parent)
    with path.open("a") as lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            if progress:
                progress("Waiting for another set-up that uses the same cache")
            fcntl.flock(lock, fcntl.LOCK_EX)
        yield lock.fileno()


def setup_lock(cache: Path, progress: Progress) -> AbstractContextManager[int]:
    """Held for any download or build."""
    return locked(cache / "setup.lock", progress)


def write_atomically(path: Path, text: str) -> None:
    """Readers see the old text or the new, and only the owner can read it."""
    handle, draft = tempfile.mkstemp(dir=path.parent, prefix=f".{path.name}.")
    with open(handle, "w", encoding="utf-8", errors="surrogateescape") as file:
        file.write(text)
        file.flush()
        os.fsync(handle)
    os.replace(draft, path)


def fingerprint(*parts: object) -> str:
    """A short name that changes when any of the parts does."""
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:16]
