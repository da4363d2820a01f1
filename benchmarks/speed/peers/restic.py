"""restic, with a repository and a cache on the same disk as the product's store."""

import secrets
import subprocess
from pathlib import Path

from tests.support.tools import conda_tool

PACKAGE = "restic=0.18"


class Restic:
    def __init__(self, folder: Path) -> None:
        self._program = conda_tool(PACKAGE) / "bin/restic"
        self._env = {
            "RESTIC_REPOSITORY": str(folder / "repository"),
            "RESTIC_CACHE_DIR": str(folder / "cache"),
            "RESTIC_PASSWORD": secrets.token_hex(),
        }
        self._run("init")

    def back_up(self, folder: Path) -> None:
        self._run("backup", "--no-scan", str(folder))

    def _run(self, *words: str) -> None:
        subprocess.run(
            [self._program, "--quiet", *words], env=self._env, check=True, stdout=subprocess.DEVNULL
        )
