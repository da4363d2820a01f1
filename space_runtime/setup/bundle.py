"""An unpacked offline bundle: what it holds, and whether it is whole and fits. Standard library only."""

import hashlib
import json
import platform
import re
import sys
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import Self

from space_runtime.setup.cache import Progress, fingerprint, private_folder
from space_runtime.setup.kit import SetupError

CHECKOUT = Path(__file__).resolve().parents[2]

# Paths in a bundle. No Python package can have this name, so an installed copy is never taken for a bundle.
PARTS = "offline-bundle"
MANIFEST = f"{PARTS}/manifest.json"
WHEELS = f"{PARTS}/wheels"
HELPERS = f"{PARTS}/helpers"
STORE = f"{PARTS}/store"

_UNPACK_AGAIN = "Unpack the archive again, into an empty folder. If that doesn't help, copy it over again."


@dataclass(frozen=True)
class Manifest:
    version: str
    architecture: str
    python: str
    glibc: str
    pip: str
    template: str
    single_id_template: str
    interpreter: str
    sha256: dict[str, str]


@dataclass(frozen=True)
class Bundle:
    root: Path
    manifest: Manifest

    @classmethod
    def find(cls, root: Path = CHECKOUT) -> Self | None:
        """None for a plain checkout."""
        if not (root / PARTS).exists():
            return None
        try:
            return cls(root, Manifest(**json.loads((root / MANIFEST).read_bytes())))
        except (OSError, ValueError, TypeError) as error:
            raise damaged(f"{MANIFEST} can't be read ({error})") from None

    def require_fit(self) -> None:
        made, here = self.manifest, f"{platform.system()} on {platform.machine()}"
        if here != f"Linux on {made.architecture}":
            what = f"This bundle is for Linux on {made.architecture}, and this is {here}."
            raise SetupError(what, "Make one on a Linux machine that has the same kind of processor.")
        if made.python != python_version():
            what = f"This bundle is for Python {made.python}, and this is {python_version()}."
            fix = f"Put python{made.python} on PATH, or make a bundle with Python {python_version()}."
            raise SetupError(what, fix)
        name, version = platform.libc_ver()
        if name != "glibc" or _numbers(version) < _numbers(made.glibc):
            found = f"{name} {version}" if name else "another C library"
            what = f"This bundle needs glibc {made.glibc} or later, and this machine has {found}."
            raise SetupError(what, "Use a distribution that has it.")

    def require_whole(self, cache: Path, progress: Progress) -> None:
        """Reads every byte the first time, and again whenever a file was replaced or written to."""
        self._refuse_stray_code()
        try:
            seen = [(self.root / name).stat() for name in self.manifest.sha256]
        except OSError as error:
            raise self._unreadable(error) from None
        state = [(each.st_ino, each.st_size, each.st_mtime_ns) for each in seen]
        passed = cache / "bundles" / fingerprint(self, state)
        if passed.exists():
            return
        progress(f"Checking the offline bundle of version {self.manifest.version}")
        try:
            for name, expected in self.manifest.sha256.items():
                if sha256(self.root / name) != expected:
                    raise damaged(f"{name} doesn't match its checksum")
        except OSError as error:
            raise self._unreadable(error) from None
        private_folder(cache)
        private_folder(passed.parent)
        passed.touch()

    def _refuse_stray_code(self) -> None:
        """Unpacking over an older bundle leaves its modules, and Django would run its migrations."""
        for top in {PurePosixPath(name).parts[0] for name in self.manifest.sha256} - {PARTS}:
            for path in (self.root / top).rglob("*.py"):
                if (name := str(path.relative_to(self.root))) not in self.manifest.sha256:
                    what = f"{name} is no part of this offline bundle. It may be left from an older one."
                    raise SetupError(what, "Unpack the archive into an empty folder.")

    def _unreadable(self, error: OSError) -> SetupError:
        name = Path(error.filename).relative_to(self.root) if error.filename else "a file"
        if isinstance(error, FileNotFoundError):
            return damaged(f"{name} is missing")
        return damaged(f"{name} can't be read ({error.strerror})")


def damaged(how: str) -> SetupError:
    return SetupError(f"This offline bundle is damaged: {how}.", _UNPACK_AGAIN)


def python_version() -> str:
    return f"{sys.version_info.major}.{sys.version_info.minor}"


def sha256(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _numbers(version: str) -> list[int]:
    return [int(number) for number in re.findall(r"\d+", version)]
