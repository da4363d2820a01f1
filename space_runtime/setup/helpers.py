"""The programs that sandboxes run on: gVisor's `runsc`, and bubblewrap."""

import shutil
from dataclasses import dataclass
from pathlib import Path

from space_runtime.setup.apt import Apt, codename
from space_runtime.setup.cache import private_folder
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
