"""Which template this machine should have, and whether the cache already holds it."""

import json
import os
import platform
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Self

from space_runtime import furnishing
from space_runtime.host.identity import Identity
from space_runtime.setup import template, wheels
from space_runtime.setup.bootstrap import PACKAGE_SETTINGS
from space_runtime.setup.bundle import Bundle
from space_runtime.setup.cache import fingerprint, private_folder, write_atomically
from space_runtime.setup.kit import SetupError

TARBALL_SETTING = "SPACE_TEMPLATE_TARBALL"
USE_A_TARBALL = f"Set {TARBALL_SETTING} to a tarball of a root file system, as docs/install.md describes."


@dataclass(frozen=True)
class Built:
    template: str
    interpreter: str


@dataclass(frozen=True)
class Recipe:
    """Two recipes of one name give templates that can stand in for each other."""

    name: str
    user_id: int
    tarball: Path | None

    @classmethod
    def wanted(cls, identity: Identity, bundle: Bundle | None = None) -> Self:
        user_id = 0 if identity.mode == "single" else 1000
        tarball = None
        origin: object = (
            template.ESSENTIAL,
            template.PACKAGES,
            template.SITECUSTOMIZE,
            PACKAGE_SETTINGS,
            wheels.PINNED.read_text(),
        )
        if setting := os.environ.get(TARBALL_SETTING):
            tarball = Path(setting).expanduser().absolute()
            if not (os.path.isfile(tarball) and os.access(tarball, os.R_OK)):
                what = f"{TARBALL_SETTING} names {tarball}, which is not a file that this user can read."
                raise SetupError(what, "Correct the setting, or unset it.")
            origin = (str(tarball), tarball.stat().st_size, tarball.stat().st_mtime_ns)
        elif bundle:
            # So that a newer bundle's template takes the place of an older one's.
            origin = (bundle.manifest.template, bundle.manifest.interpreter)
        finish = (template.REVISION, furnishing.FILES, furnishing.DEFAULT_FILES, user_id)
        return cls(fingerprint(platform.machine(), origin, finish), user_id, tarball)

    def recorded(self, cache: Path) -> Built | None:
        try:
            return Built(**json.loads(self._record(cache).read_text()))
        except FileNotFoundError:
            return None

    def record(self, cache: Path, built: Built) -> None:
        private_folder(self._record(cache).parent)
        write_atomically(self._record(cache), json.dumps(asdict(built)))

    def _record(self, cache: Path) -> Path:
        return cache / "templates" / f"{self.name}.json"
