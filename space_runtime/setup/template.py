"""What the base template holds, and what makes any root file system fit for a session."""

import os
import shutil
import stat
import subprocess
from pathlib import Path

from space_runtime.setup.enclosure import HOSTNAME

# Raise this with any change to how the template or the interpreter is made that the tables don't show.
REVISION = 1

# apt passes over a pattern that matches nothing, and only some releases have usr-is-merged.
ESSENTIAL = ["?essential", "?exact-name(usr-is-merged)", "apt", "mawk"]
PACKAGES = [
    *("python3", "python3-dev", "python3-pip", "python3-venv", "python-is-python3", "nodejs", "npm"),
    *("gcc", "g++", "libc6-dev", "make", "pkg-config"),
    *("sqlite3", "git", "curl", "wget", "ca-certificates", "openssh-client", "netbase", "tzdata"),
    *("ripgrep", "less", "nano", "vim-tiny", "procps", "psmisc", "jq", "file", "tree", "patch"),
    *("openssh-server", "netcat-openbsd"),
    *("zip", "unzip", "xz-utils", "bzip2", "ncurses-base", "ncurses-bin"),
]

HOME = Path("/home/user")

FILES = {
    "/etc/hostname": f"{HOSTNAME}\n",
    "/etc/hosts": f"127.0.0.1 localhost\n127.0.0.1 {HOSTNAME}\n::1 ip6-localhost ip6-loopback\n",
    "/etc/resolv.conf": "",
    "/etc/default/locale": "LANG=C.UTF-8\n",
    "/etc/profile": """\
# PATH is inherited, where the distribution's own file would replace it.
export PATH LANG="${LANG:-C.UTF-8}"
case ":$PATH:" in
    *":$HOME/.local/bin:"*) ;;
    *) PATH="$HOME/.local/bin:$PATH" ;;
esac
for script in /etc/profile.d/*.sh; do
    if [ -r "$script" ]; then . "$script"; fi
done
unset script
""",
}

# A root file system that brings its own keeps them.
DEFAULT_FILES = {
    "/etc/pip.conf": "[global]\nbreak-system-packages = true\nroot-user-action = ignore\n",
    f"{HOME}/.profile": 'if [ -n "$BASH_VERSION" ] && [ -f ~/.bashrc ]; then . ~/.bashrc; fi\n',
    f"{HOME}/.bashrc": r"""case $- in *i*) ;; *) return ;; esac

PS1='\[\e[1;32m\]\u@\h\[\e[0m\]:\[\e[1;34m\]\w\[\e[0m\]$ '
HISTCONTROL=ignoreboth
HISTSIZE=10000
shopt -s checkwinsize histappend
alias ls='ls --color=auto' ll='ls -alF' grep='grep --color=auto'
""",
}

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


def furnish(user_id: int) -> None:
    """Inside the root: add the user, the guest's mount points and a few settings. Safe to repeat."""
    for name in (
        "/.space/python",
        "/.space/guest",
        "/sys",
        "/run",
        "/root",
        "/usr/local/bin",
        "/usr/local/lib",
    ):
        Path(name).mkdir(parents=True, exist_ok=True)
    Path("/tmp").mkdir(exist_ok=True)
    Path("/tmp").chmod(0o1777)
    for name, text in FILES.items():
        _write(Path(name), text)
    for name, text in DEFAULT_FILES.items():
        if not os.path.lexists(name):
            _write(Path(name), text)
    _add_account(Path("/etc/passwd"), f"user:x:{user_id}:{user_id}::{HOME}:/bin/bash")
    _add_account(Path("/etc/group"), f"user:x:{user_id}:")
    for table, entry in (("/etc/shadow", "user:*::0:99999:7:::"), ("/etc/gshadow", "user:*::")):
        if Path(table).exists():
            _add_account(Path(table), entry)
    sudo = Path("/usr/local/bin/sudo")
    sudo.unlink(missing_ok=True)
    sudo.symlink_to("/.space/guest/bin/sudo")
    # With /usr/local theirs, `pip install` and `npm install -g` need no sudo and land on any PATH.
    for owned in (HOME, Path("/usr/local")):
        for path in (owned, *owned.rglob("*")):
            os.lchown(path, user_id, user_id)
    _remove_special_files()


def _add_account(table: Path, entry: str) -> None:
    """The first entry with an id gives it its name, so ours goes before any other that has the same."""
    lines = table.read_text(errors="surrogateescape").splitlines() if table.exists() else []
    lines = [line for line in lines if not line.startswith("user:")]
    number = entry.split(":")[2]
    rivals = (place for place, line in enumerate(lines) if number and line.split(":")[2:3] == [number])
    lines.insert(next(rivals, len(lines)), entry)
    table.write_text("\n".join(lines) + "\n", errors="surrogateescape")


def _remove_special_files() -> None:
    for folder, folders, names in os.walk("/"):
        if folder == "/":
            folders[:] = set(folders) - {"dev", "proc"}
        for name in names:
            mode = os.lstat(path := os.path.join(folder, name)).st_mode
            if not (stat.S_ISREG(mode) or stat.S_ISLNK(mode)):
                os.unlink(path)


def _write(path: Path, text: str) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.unlink(missing_ok=True)
    path.write_text(text)


def _remove(path: Path) -> None:
    if path.is_dir() and not path.is_symlink():
        shutil.rmtree(path)
    else:
        path.unlink()
