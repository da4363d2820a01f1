"""Wheels, npm packages and a git repository, served from memory on loopback."""

import io
import json
import subprocess
import tarfile
from collections import defaultdict
from pathlib import Path
from typing import Any
from urllib.parse import unquote, urlsplit

from tests.support.mocks import Mock, Seen

_OWN_ADDRESS = "http://own-address"


class Mirror(Mock):
    def __init__(self) -> None:
        super().__init__(self._answer, name="mirror", tls=False)
        self._files: dict[str, tuple[str, bytes]] = {}

    def _answer(self, seen: Seen) -> tuple[int, dict[str, str], bytes]:
        if not (found := self._files.get(unquote(urlsplit(seen.target).path))):
            return 404, {}, b""
        kind, content = found
        if kind == "application/json":
            content = content.replace(_OWN_ADDRESS.encode(), f"http://{seen.headers['Host']}".encode())
        return 200, {"Content-Type": kind}, content

    def _add(self, path: str, content: bytes, kind: str = "application/octet-stream") -> None:
        self._files[path] = kind, content

    def add_wheels(self, folder: Path) -> None:
        for wheel in folder.glob("*.whl"):
            self._add(f"/wheels/{wheel.name}", wheel.read_bytes())
        links = "".join(f'<a href="{wheel.name}">{wheel.name}</a>' for wheel in folder.glob("*.whl"))
        self._add("/wheels/", links.encode(), "text/html")

    def add_npm_packages(self, installed: Path) -> None:
        """Packs again all that an install has left in this folder."""
        versions: dict[str, dict[str, Any]] = defaultdict(dict)
        for place in json.loads((installed / "node_modules/.package-lock.json").read_text())["packages"]:
            about = json.loads((installed / place / "package.json").read_text())
            path = f"/npm/{about['name']}/-/{about['version']}.tgz"
            with tarfile.open(fileobj=(packed := io.BytesIO()), mode="w:gz", compresslevel=6) as archive:
                archive.add(installed / place, "package", filter=_without_dependencies)
            self._add(path, packed.getvalue())
            versions[about["name"]][about["version"]] = about | {"dist": {"tarball": _OWN_ADDRESS + path}}
        for name, found in versions.items():
            listing = {"name": name, "versions": found, "dist-tags": {"latest": max(found)}}
            self._add(f"/npm/{name}", json.dumps(listing).encode(), "application/json")

    def add_repository(self, folder: Path) -> None:
        git = ("git", "-C", str(folder), "-c", "user.name=bench", "-c", "user.email=bench@localhost")
        for words in (
            "init -q",
            "add .",
            "-c gc.auto=0 commit -qm files",
            "repack -adq",
            "update-server-info",
        ):
            subprocess.run([*git, *words.split()], check=True)
        for file in filter(Path.is_file, (folder / ".git").rglob("*")):
            self._add(f"/project.git/{file.relative_to(folder / '.git')}", file.read_bytes())


def _without_dependencies(entry: tarfile.TarInfo) -> tarfile.TarInfo | None:
    return None if entry.name == "package/node_modules" else entry
