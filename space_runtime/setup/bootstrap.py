"""Turns downloaded packages into a configured Debian root.

The packages are installed from files, by the root's own dpkg and apt. So the machine's sources, passwords
and resolver never enter it, and the machine needs nothing beyond what apt itself does.
"""

import platform
import subprocess
import sys
from collections.abc import Callable, Sequence
from pathlib import Path

from space_runtime.setup.cache import Progress
from space_runtime.setup.enclosure import run_enclosed

_LENT = ".packages"

# They stay, so they also hold for whatever is installed in a sandbox later.
PACKAGE_SETTINGS = {
    "etc/dpkg/dpkg.cfg.d/sandbox": """\
force-unsafe-io
path-exclude=/usr/share/doc/*
path-include=/usr/share/doc/*/copyright
path-include=/usr/share/doc/apt/examples/*
path-exclude=/usr/share/info/*
path-exclude=/usr/share/locale/*/LC_MESSAGES/*
path-exclude=/usr/share/man/*
path-include=/usr/share/man/man[1-9]
path-exclude=/usr/lib/python3*/EXTERNALLY-MANAGED
""",
    "etc/apt/apt.conf.d/90sandbox": """\
APT::Install-Recommends "false";
APT::Sandbox::User "root";
Acquire::Languages "none";
Dpkg::Use-Pty "false";
""",
    # No service manager runs in a sandbox.
    "usr/sbin/policy-rc.d": "#!/bin/sh\nexit 101\n",
}


def bootstrap(root: Path, essential: Sequence[Path], others: Sequence[Path], progress: Progress) -> None:
    """All the packages are files in one folder."""
    progress("Unpacking the base system")
    for name in ["bin", "sbin", "lib", *(["lib64"] if platform.machine() == "x86_64" else [])]:
        (root / "usr" / name).mkdir(parents=True)
        (root / name).symlink_to(f"usr/{name}")
    for package in essential:
        _extract(package, root)
    for name, text in PACKAGE_SETTINGS.items():
        (root / name).write_text(text)
    (root / "usr/sbin/policy-rc.d").chmod(0o755)
    count = _counter(2 * (len(essential) + len(others)), progress)
    run_enclosed(root, lambda: _install(essential, others, count), lent={_LENT: essential[0].parent})


def _extract(package: Path, root: Path) -> None:
    with subprocess.Popen(["dpkg-deb", "--fsys-tarfile", package], stdout=subprocess.PIPE) as contents:
        left_out = [f"--exclude=./usr/share/{name}/*" for name in ("doc", "info", "locale", "man")]
        command = ["tar", "-x", "--keep-directory-symlink", "--numeric-owner", *left_out, "-f", "-"]
        subprocess.run(command, stdin=contents.stdout, cwd=root, check=True)
    if contents.returncode:
        raise ChildProcessError(f"{package.name} is damaged.")


def _install(essential: Sequence[Path], others: Sequence[Path], count: Callable[[], None]) -> None:
    Path("/var/lib/dpkg/status").touch()
    # Every other package's scripts may count on the users and folders that these two make.
    first = [
        [package]
        for name in ("base-passwd_", "base-files_")
        for package in essential
        if package.name.startswith(name)
    ]
    for group in [*first, [package for package in essential if [package] not in first]]:
        _run(["dpkg", "--install", "--force-depends"], group, count)
    _run(["apt-get", "install", "--yes", "--quiet"], others, count)


def _run(command: list[str], packages: Sequence[Path], count: Callable[[], None]) -> None:
    files = [f"/{_LENT}/{package.name}" for package in packages]
    with subprocess.Popen([*command, *files], stdout=subprocess.PIPE, stderr=subprocess.STDOUT) as installer:
        for line in installer.stdout or ():
            sys.stderr.buffer.write(line)
            sys.stderr.buffer.flush()
            if line.startswith((b"Unpacking ", b"Setting up ")):
                count()
    if installer.returncode:
        raise ChildProcessError(f"{command[0]} ended with status {installer.returncode}.")


def _counter(steps: int, progress: Progress) -> Callable[[], None]:
    done = 0

    def count() -> None:
        nonlocal done
        done += 1
        if (fifths := 5 * done // steps) > 5 * (done - 1) // steps and done < steps:
            progress(f"Installing packages: {20 * fifths}%")

    return count
