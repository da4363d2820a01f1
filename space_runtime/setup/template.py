"""What the base template holds."""

import shutil
import subprocess
from pathlib import Path

# Raise this with any change to how the template or the interpreter is made that the tables don't show.
REVISION = 2

# apt passes over a pattern that matches nothing, and only some releases have usr-is-merged.
ESSENTIAL = ["?essential", "?exact-name(usr-is-merged)", "apt", "mawk"]
PACKAGES = [
    *("python3", "python3-dev", "python3-pip", "python3-venv", "python-is-python3", "nodejs", "npm"),
    *("gcc", "g++", "libc6-dev", "make", "pkg-config"),
    *("sqlite3", "git", "curl", "wget", "ca-certificates", "openssh-client", "netbase", "tzdata"),
    *("ripgrep", "less", "nano", "vim-tiny", "procps", "psmisc", "jq", "file", "tree", "patch"),
    *("openssh-server", "netcat-openbsd", "zstd", "python3-ipython", "node-typescript"),
    *("zip", "unzip", "xz-utils", "bzip2", "ncurses-base", "ncurses-bin"),
]

SITECUSTOMIZE = '''\
"""After this session is forked it gets SIGURG, so that two forks don't draw the same random numbers."""

import _signal
import sys


def _reseed(number, frame):
    for name in ("random", "numpy.random"):
        seed = getattr(sys.modules.get(name), "seed", None)
        if seed:
            seed()


try:
    _signal.signal(_signal.SIGURG, _reseed)
except ValueError:  # Not the main thread of the main interpreter.
    pass
'''

_LEFTOVERS = ("/tmp", "/var/tmp", "/var/cache/apt", "/var/cache/ldconfig")


def finish_debian() -> None:
    """Inside a freshly installed root: set up Python and apt, and drop what the build left."""
    for link in Path("/usr/lib").glob("python3.*/sitecustomize.py"):
        link.write_text(SITECUSTOMIZE)
        subprocess.run(
            ["python3", "-m", "compileall", "-qf", "--invalidation-mode=checked-hash", link], check=True
        )
    for folder in _LEFTOVERS:
        for entry in Path(folder).iterdir():
            _remove(entry)
    Path("/var/cache/apt/archives/partial").mkdir(parents=True)
    for folder in ("/var/log", "/var/cache/debconf", "/var/lib/dpkg"):
        for entry in Path(folder).rglob("*"):
            if entry.name.endswith((".log", ".xz", "-old")):
                entry.unlink()
    # Every sandbox would share them.
    for key in Path("/etc/ssh").glob("ssh_host_*"):
        key.unlink()
    # apt's own example names the public archive. This machine's mirror may be private.
    for example in Path("/usr/share/doc/apt/examples").iterdir():
        if example.name == "sources.list":
            shutil.copyfile(example, "/etc/apt/sources.list")
        elif example.suffix == ".sources":
            shutil.copyfile(example, f"/etc/apt/sources.list.d/{example.name}")


def _remove(path: Path) -> None:
    if path.is_dir() and not path.is_symlink():
        shutil.rmtree(path)
    else:
        path.unlink()
