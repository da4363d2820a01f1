"""The programs that sandboxes run on: gVisor's `runsc`, and bubblewrap."""

import os
import shutil
from dataclasses import dataclass
from pathlib import Path

from space_runtime.setup.apt import Apt, codename
from space_runtime.setup.bundle import HELPERS, Bundle
from space_runtime.setup.cache import Progress, private_folder, setup_lock
from space_runtime.setup.kit import SetupError


@dataclass(frozen=True)
class Helper:
    program: str
    package: str
    by_hand: str

    def on_path(self) -> list[Path]:
        found = shutil.which(self.program)
        return [Path(found).absolute()] if found else []

    def in_cache(self, cache: Path) -> list[Path]:
        program = cache / "helpers" / self.package / "usr" / "bin" / self.program
        return [program] if program.is_file() else []

    def from_bundle(self, cache: Path, bundle: Bundle, progress: Progress) -> Path:
        """A copy in the cache, as running sandboxes outlive the bundle's folder when it is upgraded."""
        name = f"{HELPERS}/{self.program}"
        if name not in bundle.manifest.sha256:
            raise SetupError("The offline bundle was made without it.", "Make one on Debian.")
        program = cache / "helpers" / f"{self.package}-{bundle.manifest.sha256[name][:16]}" / self.program
        if not program.exists():
            with setup_lock(cache, progress):
                if not program.exists():
                    bundle.require_whole(cache, progress)
                    private_folder(cache / "helpers")
                    draft = private_folder(program.parent) / "draft"
                    with draft.open("wb") as file:
                        file.write((bundle.root / name).read_bytes())
                        file.flush()
                        os.fsync(file.fileno())
                    draft.chmod(0o755)
                    draft.rename(program)
        return program

    def fetch(self, cache: Path, apt: Apt) -> None:
        """Neither needs another package: runsc is static, and apt itself needs all that bubblewrap does."""
        into = private_folder(cache / "helpers") / self.package
        if self is RUNSC and codename() == "bookworm":
            # Bookworm's own build hangs when it saves memory. Backports close before their release does.
            try:
                apt.for_suite("bookworm-backports").unpack(self.package, into)
            except SetupError:
                apt.for_suite("trixie").unpack(self.package, into)
        else:
            apt.unpack(self.package, into)


RUNSC = Helper("runsc", "runsc", "Put gVisor's `runsc`, release 20240729 or later, on PATH.")
BWRAP = Helper("bwrap", "bubblewrap", "Install bubblewrap, so that `bwrap` is on PATH.")
