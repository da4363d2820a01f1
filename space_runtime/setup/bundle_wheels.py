"""Downloads the wheels that go into an offline bundle, through this machine's pip."""

import platform
import re
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path

from space_runtime.setup.bundle import python_version
from space_runtime.setup.kit import SetupError

# Left to itself pip picks wheels for this machine's glibc, which may be newer than the offline machine's.
_GLIBC_MINOR = 28
GLIBC = f"2.{_GLIBC_MINOR}"

_PIP = Path(__file__).with_name("pip-requirements.txt")


def download_locked(lock_file: Path, into: Path) -> Path:
    """Returns the wheel of pip, which comes with them."""
    with tempfile.TemporaryDirectory() as folder:
        (wanted := Path(folder, lock_file.name)).write_text(for_every_patch_release(lock_file.read_text()))
        files = ["-r", str(wanted), "-r", str(_PIP)]
        download(["--no-deps", "--require-hashes", *files], python_version(), into)
    (pip,) = into.glob("pip-*.whl")
    return pip


def for_every_patch_release(lock: str) -> str:
    """pip judges a marker by this Python, but a bundle made on 3.11.7 must also install on 3.11.2."""
    return re.sub(r" ; python_full_version [<>=!]+ '\d+\.\d+\.\d+'(?= \\$)", "", lock, flags=re.MULTILINE)


def download(wanted: Sequence[str], python: str, into: Path) -> None:
    tags = [*(f"manylinux_2_{minor}" for minor in range(_GLIBC_MINOR, 4, -1)), "manylinux2014"]
    target = [f"--python-version={python}", *(f"--platform={tag}_{platform.machine()}" for tag in tags)]
    pip = [sys.executable, "-I", "-m", "pip", "download", "--quiet", "--disable-pip-version-check"]
    result = subprocess.run(
        [*pip, *target, "--only-binary=:all:", "--dest", str(into), *wanted],
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
        errors="replace",
    )
    if result.returncode:
        said = "\n".join(result.stderr.splitlines()[-15:])
        what = f"{said}\nThe bundle's Python packages could not be downloaded."
        raise SetupError(what, "Check the network and pip's settings, then run the same command again.")
