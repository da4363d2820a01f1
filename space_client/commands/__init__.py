"""The commands that talk to a running portal. Each one's module is imported only when it runs."""

import argparse
import sys
from importlib import import_module
from typing import Any

from space_client.errors import ClientError


def register(commands: Any) -> None:
    """Adds them to the result of argparse's `add_subparsers`."""

    def add(name: str, summary: str, *, session: bool = True) -> argparse.ArgumentParser:
        parser: argparse.ArgumentParser = commands.add_parser(name, help=summary, description=summary)
        parser.add_argument(
            "--data-dir", metavar="DIR", help="default: SPACE_URL and SPACE_API_KEY, else the usual folder"
        )
        if session:
            parser.add_argument("session", metavar="SESSION", help="a name, an id or the start of one")
        parser.set_defaults(client_command=name)
        return parser

    forward = add("forward", "bring a session's ports to this machine")
    forward.add_argument(
        "ports", nargs="+", type=_ports, metavar="[LOCAL:]PORT", help="LOCAL 0 picks a free one"
    )
    ssh = add("ssh", "open a shell in a session, or run a command")
    ssh.add_argument("command", nargs=argparse.REMAINDER, help="ssh's options, then the command")
    config = add("ssh-config", "set up ssh, scp, sftp and editors for SESSION.sandbox", session=False)
    config.add_argument(
        "--install", action="store_true", help="add it to ~/.ssh/config instead of printing it"
    )
    add("ssh-proxy", "carry SSH on standard input and output, as a ProxyCommand")


def run(options: argparse.Namespace) -> int:
    module = import_module(f"{__name__}.{options.client_command.replace('-', '_')}")
    try:
        return int(module.run(options))
    except (ClientError, OSError) as error:
        print(f"space: {error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return 130


def _ports(text: str) -> tuple[int, int]:
    local, _, remote = text.rpartition(":")
    numbers = [int(part) for part in (local or remote, remote) if part.isdecimal() and len(part) <= 5]
    if len(numbers) < 2 or max(numbers) > 65535 or not numbers[1]:
        raise argparse.ArgumentTypeError(f"{text!r} is not PORT or LOCAL:PORT, with ports up to 65535")
    return numbers[0], numbers[1]
