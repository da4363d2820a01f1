"""The Python packages that the base template needs and Debian lacks, from this machine's package index."""

import platform
import re
import shutil
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path

from space_runtime.setup.cache import Progress, private_folder
from space_runtime.setup.enclosure import run_enclosed

PINNED = Path(__file__).with_name("template-requirements.txt")

_LENT = ".wheels"


def download(cache: Path, packages: Sequence[Path], progress: Progress) -> None:
    """For the Python among these Debian packages. A template is of use without them, so this never fails."""
    shutil.rmtree(cache / "wheels", ignore_errors=True)
    folder = private_folder(cache / "wheels")
    version = next(found[1] for each in packages if (found := re.match(r"python(3\.\d+)_", each.name)))
    progress("Downloading DuckDB")
    pip = [sys.executable, "-I", "-m", "pip", "download", "--no-deps", "--require-hashes", "-r", str(PINNED)]
    target = [f"--python-version={version}", f"--platform=manylinux_2_28_{platform.machine()}"]
    if subprocess.run([*pip, *target, "--only-binary=:all:", "-d", folder], capture_output=True).returncode:
        progress("pip could not fetch DuckDB. A session can run SQL after `pip install duckdb`.")


def install(root: Path, cache: Path) -> None:
    if names := [f"/{_LENT}/{wheel.name}" for wheel in (cache / "wheels").glob("*.whl")]:
        pip = ["python3", "-m", "pip", "install", "--no-index", "--no-deps", "--no-cache-dir", *names]

        def run() -> None:
            subprocess.run(pip, stdout=sys.stderr, check=True)

        run_enclosed(root, run, lent={_LENT: cache / "wheels"})
