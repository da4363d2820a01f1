"""`space bundle`: one archive from which a machine without a network can start."""

import argparse
import shlex
from pathlib import Path
from typing import Any

from builds import data_packages
from space_portal.data_folder import DataFolder
from space_portal.environment import SettingError
from space_portal.process import say


def add_parsers(commands: Any) -> None:
    bundle = commands.add_parser("bundle", help="write an archive that installs without a network")
    bundle.add_argument("archive", type=Path, metavar="FILE.tar")
    bundle.set_defaults(run=_bundle, data_dir=None)


def _bundle(folder: DataFolder, options: argparse.Namespace) -> int:
    from space_runtime.setup import bundling, default_cache
    from space_runtime.setup.bundle import sha256
    from space_runtime.setup.kit import SetupError
    from space_runtime.store import StoreError

    archive: Path = options.archive
    extras = bundling.SandboxWheels(data_packages.WHEELS, data_packages.REQUIRED, data_packages.OPTIONAL)
    try:
        made = bundling.make(archive, default_cache(), extras, say)
    except SetupError as error:
        raise SettingError(str(error)) from None
    except (OSError, StoreError) as error:
        raise SettingError(f"{archive} could not be written: {error}") from None
    say(f"Wrote {archive} ({archive.stat().st_size / 1e6:.0f} MB), with SHA-256 {sha256(archive)}")
    say(f"It needs Linux on {made.architecture}, Python {made.python} and glibc {made.glibc} or later.")
    say(f"There, run: tar xf {shlex.quote(archive.name)} && ./{bundling.TOP_FOLDER}/space up")
    return 0
