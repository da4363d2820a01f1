"""The `sudo` command inside a sandbox. It hands its terminal or pipes to the guest, which is root."""

import fcntl
import getopt
import json
import os
import resource
import select
import signal
import socket
import sys
import termios
import tty
from contextlib import suppress

from space_runtime.guest.users import look_up

ADDRESS = "\0space-sudo"

_USAGE = "usage: sudo [-u user] [-g group] [-D folder] [-i | -s] [NAME=value ...] [command [argument ...]]"
_SHORT_OPTIONS = "AbD:Eg:HhiKklnPp:Ssu:Vv"
_LONG_OPTIONS = [
    *("user=", "group=", "chdir=", "prompt=", "login", "shell", "preserve-env", "set-home", "background"),
    *("non-interactive", "stdin", "list", "validate", "reset-timestamp", "help", "version"),
]
_SHELLS = {"bash", "sh", "dash", "zsh", "fish", "su"}
_PASSED_ON = ("SIGHUP", "SIGINT", "SIGQUIT", "SIGTERM", "SIGUSR1", "SIGUSR2", "SIGWINCH", "SIGCONT")


def main() -> int:
    # The whole environment is always kept, so the list form of this option has nothing to choose.
    arguments = sys.argv[1:]
    if arguments and arguments[0].startswith("--preserve-env="):
        del arguments[0]
    try:
        pairs, command = getopt.getopt(arguments, _SHORT_OPTIONS, _LONG_OPTIONS)
    except getopt.GetoptError as error:
        sys.exit(f"sudo: {error}\n{_USAGE}")
    options = dict(pairs)

    def given(*names: str) -> str | None:
        return next((options[name] for name in names if name in options), None)

    if given("-h", "--help", "-V", "--version", "-l", "--list") is not None:
        print(f"You may run any command as any user in this sandbox.\n{_USAGE}")
        return 0
    name, _, uid, gid, _, home, *_ = _look_up("/etc/passwd", given("-u", "--user") or "root", "user")
    if group := given("-g", "--group"):
        gid = _look_up("/etc/group", group, "group")[2]
    env = dict(os.environ, HOME=home, USER=name, LOGNAME=name, SUDO_USER=os.environ.get("USER", "user"))
    env.update(SUDO_UID=str(os.getuid()), SUDO_GID=str(os.getgid()), SUDO_COMMAND=" ".join(command)[:4096])
    while command and "=" in command[0] and command[0].partition("=")[0].isidentifier():
        variable, _, value = command.pop(0).partition("=")
        env[variable] = value
    login = given("-i", "--login") is not None
    if login or given("-s", "--shell") is not None:
        script = ["-c", '"$@"', "sudo", *command] if command else []
        command = [env.get("SHELL", "/bin/sh"), *(["-l"] if login else []), *script]
    if not command:
        if given("-v", "--validate", "-k", "-K", "--reset-timestamp") is None:
            sys.exit(_USAGE)
        return 0
    if given("-b", "--background") is not None and os.fork():
        return 0
    cwd = os.path.abspath(given("-D", "--chdir") or (home if login and os.path.isdir(home) else "."))
    tag = resource.getrlimit(resource.RLIMIT_RSS)[1]
    return _run(
        {"argv": command, "env": env, "cwd": cwd, "uid": int(uid), "gid": int(gid), "tag": tag}, command
    )


def _look_up(table: str, name: str, kind: str) -> list[str]:
    if row := look_up(table, name):
        return row
    if name == "root":
        return ["root", "", "0", "0", "", "/root"]
    sys.exit(f"sudo: unknown {kind} {name}")


def _run(request: dict[str, object], command: list[str]) -> int:
    # A shell needs a terminal of its own for job control. Others share ours, which keeps type-ahead.
    own_terminal = (
        os.path.basename(command[0]) in _SHELLS and "-c" not in command and os.isatty(0) and os.isatty(1)
    )
    stdio = [0, 1, 2]
    if own_terminal:
        master, slave = os.openpty()
        stdio = [slave] * 3
        _copy_size(master)
    with socket.socket(socket.AF_UNIX) as guest:
        guest.connect(ADDRESS)
        socket.send_fds(guest, [b"\0"], stdio)
        guest.sendall(json.dumps({**request, "on_terminal": own_terminal}).encode() + b"\n")

        def pass_on(number: int, _: object) -> None:
            with suppress(OSError):
                guest.send(bytes([number]))

        def suspend(*_: object) -> None:
            pass_on(signal.SIGSTOP, None)
            os.kill(os.getpid(), signal.SIGSTOP)

        for name in _PASSED_ON:
            if signal.getsignal(signal.Signals[name]) != signal.SIG_IGN:
                signal.signal(signal.Signals[name], pass_on)
        signal.signal(signal.SIGTSTP, suspend)
        if own_terminal:
            signal.signal(signal.SIGWINCH, lambda *_: _copy_size(master))
            _relay(master, guest)
        answer = guest.recv(4096)
    if answer[1:]:
        print("sudo:", os.fsdecode(answer[1:]), file=sys.stderr)
    return answer[0] if answer else 1


def _copy_size(master: int) -> None:
    fcntl.ioctl(master, termios.TIOCSWINSZ, fcntl.ioctl(0, termios.TIOCGWINSZ, bytes(8)))


def _relay(master: int, guest: socket.socket) -> None:
    before = termios.tcgetattr(0)
    tty.setraw(0, termios.TCSANOW)
    try:
        with suppress(OSError):
            while True:
                ready = select.select([0, master, guest.fileno()], [], [])[0]
                if 0 in ready:
                    os.write(master, os.read(0, 1024) or b"\4")
                if master in ready:
                    sys.stdout.buffer.write(os.read(master, 65536))
                    sys.stdout.buffer.flush()
                elif guest.fileno() in ready:
                    return
    finally:
        termios.tcsetattr(0, termios.TCSANOW, before)
