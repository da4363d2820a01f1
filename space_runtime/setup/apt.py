"""Fetches packages through the machine's own apt, with private lists and downloads. Installs nothing.

The launcher uses this before there is a virtual environment, so it needs only the standard library.
"""

import os
import platform
import re
import shlex
import shutil
import subprocess
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Self
from urllib.parse import unquote

from space_runtime.setup.cache import Progress, private_folder, write_atomically
from space_runtime.setup.kit import SetupError
from space_runtime.setup.sources import Source, of_distribution, read_sources, with_suite

# Read after the machine's own settings: its proxy, keys and passwords apply, but not its hooks.
_SETTINGS = """\
#clear APT::Update::Pre-Invoke;
#clear APT::Update::Post-Invoke;
#clear APT::Update::Post-Invoke-Success;
#clear APT::Update::Post-Invoke-Stats;
#clear APT::Install::Pre-Invoke;
#clear APT::Install::Post-Invoke-Success;
#clear AptCli::Hooks;
#clear Binary::apt-get::AptCli::Hooks;
#clear APT::Default-Release;
#clear APT::Architectures;
APT::Install-Recommends "false";
APT::Install-Suggests "false";
APT::Get::Always-Include-Phased-Updates "true";
Acquire::Languages "none";
Acquire::Retries "2";
Acquire::http::Timeout "20";
Acquire::https::Timeout "20";
Acquire::IndexTargets::deb::DEP-11::DefaultEnabled "false";
Acquire::IndexTargets::deb::DEP-11-icons-small::DefaultEnabled "false";
Acquire::IndexTargets::deb::DEP-11-icons::DefaultEnabled "false";
Acquire::IndexTargets::deb::CNF::DefaultEnabled "false";
Acquire::IndexTargets::deb::Contents-deb::DefaultEnabled "false";
"""

# The distribution's own packages win over a third party's of the same name.
_PREFERENCES = "".join(
    f"Package: *\nPin: release o={name}\nPin-Priority: 990\n\n" for name in ("Debian", "Ubuntu")
)

_CHECK_NETWORK = "Check that `apt-get update` works on this machine and that the disk has room."


class Apt:
    """Callers hold the cache's set-up lock."""

    def __init__(self, folder: Path, sources: Sequence[Source], progress: Progress) -> None:
        self.folder = folder
        self.sources = sources
        self.progress = progress
        self._update_errors: str | None = None

    @classmethod
    def of_this_machine(cls, cache: Path, progress: Progress) -> Self:
        if not all(shutil.which(program) for program in ("apt-get", "apt-config", "dpkg-deb")):
            raise SetupError("This machine has no apt.", "Use a Debian or Ubuntu machine.")
        query = ["apt-config", "shell", "list", "Dir::Etc::sourcelist/f", "parts", "Dir::Etc::sourceparts/d"]
        answer = subprocess.run(query, capture_output=True, text=True).stdout
        places = dict(word.split("=", 1) for word in shlex.split(answer))
        listed = read_sources(Path(places.get("list", os.devnull)), Path(places.get("parts", os.devnull)))
        # Ubuntu keeps npm, ripgrep and pip outside `main`.
        components = ("main", "universe") if "UBUNTU_CODENAME" in _os_release() else ("main",)
        sources = of_distribution(listed, codename(), components)
        if not sources:
            what = "None of this machine's apt sources carries Debian or Ubuntu itself."
            raise SetupError(what, "Add one that does.")
        return cls(cache / "apt" / "release", sources, progress)

    def for_suite(self, suite: str) -> Self:
        return type(self)(self.folder.with_name(suite), with_suite(self.sources, suite), self.progress)

    @property
    def downloads(self) -> Path:
        return self.folder / "archives"

    def download(self, packages: Sequence[str]) -> list[Path]:
        """The packages and all that they need on an empty system. Earlier downloads are used again."""
        self._update()
        with tempfile.TemporaryDirectory(dir=self.folder) as empty:
            Path(empty, "partial").mkdir()
            plan = self._get("install", "--print-uris", "-o", f"Dir::Cache::archives={empty}", *packages)
        sizes = {name: int(size) for name, size in re.findall(r"(?m)^'.*' (\S+\.deb) (\d+)", plan)}
        if missing := [size for name, size in sizes.items() if not (self.downloads / name).exists()]:
            self.progress(f"Downloading {len(missing)} packages ({sum(missing) / 1e6:.0f} MB)")
            self._get("install", "--download-only", *packages)
        return [self.downloads / name for name in sizes]

    def unpack(self, package: str, into: Path) -> None:
        """Put one package's files, without its dependencies, in a folder that appears all at once."""
        self._update()
        draft = into.with_name(f".{into.name}.draft")
        shutil.rmtree(draft, ignore_errors=True)
        self._get("download", package, cwd=private_folder(draft))
        (archive,) = draft.glob("*.deb")
        self.progress(f"Unpacking {' '.join(unquote(archive.name).split('_')[:2])}")
        result = subprocess.run(["dpkg-deb", "-x", archive, draft / "files"], capture_output=True, text=True)
        if result.returncode:
            raise SetupError(f"{package} could not be unpacked: {complaints(result.stderr)}", _CHECK_NETWORK)
        shutil.rmtree(into, ignore_errors=True)
        (draft / "files").rename(into)
        shutil.rmtree(draft)

    def _update(self) -> None:
        if self._update_errors is not None:
            return
        private_folder(self.folder.parent)
        for name in ("lists/partial", "archives/partial", "none"):
            (self.folder / name).mkdir(parents=True, exist_ok=True)
        stanzas = "\n".join(source.stanza() for source in self.sources)
        files = {"all.sources": stanzas, "apt.conf": _SETTINGS, "preferences": _PREFERENCES, "status": ""}
        for name, text in files.items():
            write_atomically(self.folder / name, text)
        self.progress(f"Reading the package lists of {self.sources[0].suite if self.sources else 'apt'}")
        # A source that fails matters only if a package then can't be had.
        self._update_errors = self._run("update").stderr

    def _get(self, *arguments: str, cwd: Path | None = None) -> str:
        result = self._run("--yes", *arguments, cwd=cwd)
        if result.returncode:
            cause = complaints(f"{self._update_errors}\n{result.stderr}")
            raise SetupError(f"apt failed: {cause}", _CHECK_NETWORK)
        return result.stdout

    def _run(self, *arguments: str, cwd: Path | None = None) -> subprocess.CompletedProcess[str]:
        places = {
            "Dir::Etc::sourcelist": "all.sources",
            "Dir::Etc::sourceparts": "none",
            "Dir::Etc::preferences": "preferences",
            "Dir::Etc::preferencesparts": "none",
            "Dir::State": ".",
            "Dir::State::lists": "lists",
            "Dir::State::status": "status",
            "Dir::State::extended_states": "extended_states",
            "Dir::Cache": ".",
            "Dir::Cache::archives": "archives",
            "Dir::Cache::pkgcache": "pkgcache.bin",
            "Dir::Cache::srcpkgcache": "srcpkgcache.bin",
            "Dir::Log": ".",
        }
        options = [f"-o{name}={self.folder / place}" for name, place in places.items()]
        return subprocess.run(
            ["apt-get", "-q", "-c", str(self.folder / "apt.conf"), *options, *arguments],
            cwd=cwd or self.folder,
            env={**os.environ, "LC_ALL": "C"},
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            errors="replace",
        )


def codename() -> str:
    """The Debian or Ubuntu release that this machine runs, or is derived from."""
    release = _os_release()
    return (
        release.get("UBUNTU_CODENAME")
        or release.get("DEBIAN_CODENAME")
        or release.get("VERSION_CODENAME", "")
    )


def complaints(output: str) -> str:
    """The first and last things that apt complained of, without the passwords that addresses may hold."""
    lines = [line.strip() for line in output.splitlines() if line.strip() and "unsandboxed" not in line]
    return re.sub(r"://[^/\s]*@", "://", " ".join(dict.fromkeys(lines[:1] + lines[-2:])))


def _os_release() -> dict[str, str]:
    try:
        return platform.freedesktop_os_release()
    except OSError:
        return {}
