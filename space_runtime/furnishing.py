"""What makes any root file system fit for a session. Set-up and the guest both use it."""

import os
import stat
from pathlib import Path

HOSTNAME = "sandbox"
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


def furnish(user_id: int) -> None:
    """Inside the root: add the user, the guest's mount points and a few settings. Safe to repeat."""
    for name in (
        "/.space/python",
        "/.space/guest",
        "/dev",
        "/proc",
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
    shell = "/bin/bash" if os.path.exists("/bin/bash") else "/bin/sh"
    _add_account(Path("/etc/passwd"), f"user:x:{user_id}:{user_id}::{HOME}:{shell}")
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
