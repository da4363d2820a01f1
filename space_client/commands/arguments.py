"""What each command takes, and which function carries it out."""

import argparse
from collections.abc import Callable
from typing import Any

from space_client.commands.finding import session_names

Parser = argparse.ArgumentParser

_SNAPSHOT = "a name, an id or the start of one"
_LEVELS = ("container", "user_kernel", "vm")


def register(commands: Any) -> None:
    """Adds them to the result of argparse's `add_subparsers`."""
    for group in (_sessions, _working, _history, _credentials, _templates, _connections):
        group(commands)
    completion = commands.add_parser("completion", help="print what makes a shell complete these commands")
    completion.add_argument("shell", choices=["bash", "zsh", "fish"])
    completion.set_defaults(client_command="printing.completion")


def _add(
    commands: Any, name: str, work: str, summary: str, *, sessions: int | str = 1, json: bool = True
) -> Parser:
    parser: Parser = commands.add_parser(name, help=summary, description=summary)
    parser.add_argument(
        "--data-dir", metavar="DIR", help="default: SPACE_URL and SPACE_API_KEY, else the usual folder"
    )
    if json:
        parser.add_argument("--json", action="store_true", help="print the result as JSON")
    if sessions:
        about, nargs = "a name, an id or the start of one", "+" if sessions == "+" else None
        vars(parser.add_argument("session", metavar="SESSION", nargs=nargs, help=about))["completer"] = (
            session_names
        )
    parser.set_defaults(client_command=work)
    return parser


def _many(parser: Parser, flag: str, metavar: str, about: str, kind: Callable[[str], Any] = str) -> None:
    parser.add_argument(
        flag, action="append", default=[], type=kind, metavar=metavar, help=f"{about}; repeatable"
    )


def _sessions(commands: Any) -> None:
    listing = _add(commands, "ls", "sessions.ls", "list sessions", sessions=0)
    listing.add_argument(
        "words", nargs="*", metavar="WORD", help="only those with it in their name or labels"
    )
    listing.add_argument("--state", help="such as running or paused")
    new = _add(commands, "new", "sessions.new", "create a session, and print its id", sessions=0)
    new.add_argument("name", nargs="?", default="", metavar="NAME")
    new.add_argument("-t", "--template", help="default: base")
    new.add_argument("--backend", help="default: gvisor, or else the best that is allowed")
    new.add_argument("--minimum-isolation", choices=_LEVELS, help="in place of a backend's name")
    new.add_argument("--memory", type=int, metavar="MB")
    _many(new, "--env", "NAME=VALUE", "a variable", _pair)
    _many(new, "--label", "NAME=VALUE", "a label", _pair)
    _many(new, "--credential", "NAME", "grant it a credential")
    _many(new, "--allow", "HOST", "let it reach a host")
    _add(commands, "pause", "sessions.pause", "pause sessions, with their memory", sessions="+")
    _add(commands, "resume", "sessions.resume", "wake sessions", sessions="+")
    _add(commands, "backends", "sessions.backends", "list the backends on offer", sessions=0)
    move = _add(commands, "move", "sessions.move", "move a session to another backend, with its files")
    move.add_argument("backend", nargs="?", metavar="BACKEND")
    move.add_argument("--minimum-isolation", choices=_LEVELS, help="in place of a backend's name")
    move.add_argument("-y", "--yes", action="store_true", help="don't ask, though its processes end")
    _add(commands, "rm", "sessions.remove", "delete sessions and their snapshots", sessions="+")


def _working(commands: Any) -> None:
    run = _add(commands, "run", "running.run", "run a command, and exit with its exit code")
    run.add_argument("-l", "--language", help="run it as a cell: python, javascript, typescript or sql")
    run.add_argument("--cwd", metavar="FOLDER")
    run.add_argument("--timeout", type=float, metavar="SECONDS", help="default: a day")
    run.add_argument("-n", "--no-stdin", action="store_true", help="don't pass on standard input")
    _many(run, "--env", "NAME=VALUE", "a variable", _pair)
    run.add_argument("command", nargs=argparse.REMAINDER, help="one word is a bash script; several are exact")
    shell = _add(commands, "shell", "shell.run", "join a session's terminal; Ctrl-] leaves it", json=False)
    shell.add_argument("--name", default="main", help="default: the one that the browser shows")
    copy = _add(commands, "cp", "copying.run", "copy a file or folder to or from a session", sessions=0)
    copy.add_argument("source", metavar="[SESSION:]SOURCE")
    copy.add_argument("target", metavar="[SESSION:]TARGET")


def _history(commands: Any) -> None:
    log = _add(commands, "log", "history.log", "list the latest commands and snapshots")
    log.add_argument("-n", "--count", type=_count, default=30, help="default: %(default)s")
    diff = _add(commands, "diff", "history.diff", "show what changed in the files")
    diff.add_argument("since", nargs="?", metavar="FROM", help="a snapshot; default: the session's creation")
    diff.add_argument("until", nargs="?", metavar="TO", help="a snapshot; default: now")
    diff.add_argument("--path", help="only this file or folder")
    diff.add_argument("--names", action="store_true", help="only list the files")
    diff.add_argument("--all", action="store_true", help="also dependencies, caches, .git and system files")
    snapshot = _add(commands, "snapshot", "history.snapshot", "save memory and files, and print the id")
    snapshot.add_argument("name", nargs="?", default="", metavar="NAME")
    snapshot.add_argument("--files-only", action="store_true")
    rewind = _add(commands, "rewind", "history.rewind", "put memory and files back to a snapshot")
    rewind.add_argument("snapshot", metavar="SNAPSHOT", help=_SNAPSHOT)
    fork = _add(commands, "fork", "history.fork", "copy a session, and print the copies' ids")
    fork.add_argument("snapshot", nargs="?", metavar="SNAPSHOT", help="default: now")
    fork.add_argument("-n", "--count", type=_count, default=1)
    fork.add_argument("--name", default="")
    bisect = _add(commands, "bisect", "history.bisect", "find the snapshot at which a command began to fail")
    bisect.add_argument("command", metavar="COMMAND", help="for bash; exit code 125 skips a snapshot")
    bisect.add_argument("--good", required=True, metavar="SNAPSHOT", help=_SNAPSHOT)
    bisect.add_argument("--bad", metavar="SNAPSHOT", help="default: now")
    bisect.add_argument("--cwd", metavar="FOLDER")
    bisect.add_argument("--timeout", type=float, metavar="SECONDS", help="for each test")


def _credentials(commands: Any) -> None:
    group = commands.add_parser("credentials", help="keep secrets that sessions can use and never read")
    actions = group.add_subparsers(required=True, metavar="ACTION")
    _add(actions, "ls", "credentials.ls", "list them", sessions=0)
    add = _add(actions, "add", "credentials.add", "add one; the secret is asked for, or piped in", sessions=0)
    _many(add, "--host", "HOST", "where it may be sent")
    add.add_argument("--env", metavar="VARIABLE", help="holds its placeholder in a session")
    add.add_argument("--preset", help="a known service, which sets hosts and variable")
    add.add_argument("--kind", help="default: bearer")
    _many(add, "--option", "NAME=VALUE", "a further field of the REST call", _pair)
    rotate = _add(actions, "rotate", "credentials.rotate", "replace its secret", sessions=0)
    remove = _add(actions, "rm", "credentials.remove", "delete one", sessions=0)
    grant = _add(actions, "grant", "credentials.grant", "let a session use one")
    grant.add_argument("--seconds", type=_count, help="default: until revoked")
    revoke = _add(actions, "revoke", "credentials.revoke", "take one from a session")
    for parser in (add, rotate, remove, grant, revoke):
        parser.add_argument("name", metavar="NAME")


def _templates(commands: Any) -> None:
    group = commands.add_parser("templates", help="build what sessions start from")
    actions = group.add_subparsers(required=True, metavar="ACTION")
    _add(actions, "ls", "templates.ls", "list them", sessions=0)
    build = _add(actions, "build", "templates.build", "build one, and show its log", sessions=0)
    build.add_argument("name", metavar="NAME")
    origin = build.add_mutually_exclusive_group()
    origin.add_argument("--base", metavar="TEMPLATE")
    origin.add_argument("--snapshot", metavar="SESSION:SNAPSHOT")
    origin.add_argument("--image", metavar="REGISTRY/NAME:TAG")
    origin.add_argument("--archive", metavar="FILE", help="an image, as `docker save` writes it")
    build.add_argument("--username", help="for the registry; the password is asked for, or piped in")
    _many(build, "--run", "COMMAND", "a set-up command")
    _add(actions, "rm", "templates.remove", "delete one", sessions=0).add_argument("name", metavar="TEMPLATE")


def _connections(commands: Any) -> None:
    forward = _add(commands, "forward", "forward.run", "bring a session's ports to this machine", json=False)
    forward.add_argument(
        "ports", nargs="+", type=_ports, metavar="[LOCAL:]PORT", help="LOCAL 0 picks a free one"
    )
    ssh = _add(commands, "ssh", "ssh.run", "open a shell in a session over SSH, or run a command", json=False)
    ssh.add_argument("command", nargs=argparse.REMAINDER, help="ssh's options, then the command")
    about = "set up ssh, scp, sftp and editors for SESSION.sandbox"
    config = _add(commands, "ssh-config", "ssh_config.run", about, sessions=0, json=False)
    config.add_argument(
        "--install", action="store_true", help="add it to ~/.ssh/config instead of printing it"
    )
    about = "carry SSH on standard input and output, as a ProxyCommand"
    _add(commands, "ssh-proxy", "ssh_proxy.run", about, json=False)


def _pair(text: str) -> tuple[str, str]:
    name, equals, value = text.partition("=")
    if not (name and equals):
        raise argparse.ArgumentTypeError("give NAME=VALUE")  # It may be a secret, so it isn't repeated.
    return name, value


def _count(text: str) -> int:
    if not text.isdecimal() or not int(text):
        raise argparse.ArgumentTypeError(f"{text!r} is not a number above 0")
    return int(text)


def _ports(text: str) -> tuple[int, int]:
    local, _, remote = text.rpartition(":")
    numbers = [int(part) for part in (local or remote, remote) if part.isdecimal() and len(part) <= 5]
    if len(numbers) < 2 or max(numbers) > 65535 or not numbers[1]:
        raise argparse.ArgumentTypeError(f"{text!r} is not PORT or LOCAL:PORT, with ports up to 65535")
    return numbers[0], numbers[1]
