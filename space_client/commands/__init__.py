"""The commands that talk to a running portal. Each one's module is imported only when it runs."""

import argparse
import os
import sys
from importlib import import_module

from space_client.client import Client
from space_client.commands.arguments import register
from space_client.commands.printing import note
from space_client.errors import ClientError

__all__ = ["parse", "register", "run"]

# For `run` and `shell`, as with ssh, so that it isn't taken for the remote program's.
_OWN_FAILURE = 255


def parse(parser: argparse.ArgumentParser, arguments: list[str] | None = None) -> argparse.Namespace:
    """If a shell is asking for completions, this answers and exits."""
    if "_ARGCOMPLETE" in os.environ:
        import_module("argcomplete").autocomplete(parser, always_complete_options=False)
    return parser.parse_args(arguments)


def run(options: argparse.Namespace) -> int:
    module, _, function = options.client_command.partition(".")
    work = getattr(import_module(f"{__name__}.{module}"), function)
    try:
        if "data_dir" not in options:
            return int(work(options) or 0)
        with Client(data_dir=options.data_dir, retries=3) as client:
            status = int(work(client, options) or 0)
        sys.stdout.flush()
        return status
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), 1)  # Or Python complains again as it exits.
        return 141
    except (ClientError, OSError) as error:
        note(f"space: {error}")
        return _OWN_FAILURE if module in ("running", "shell") else 1
    except KeyboardInterrupt:
        return 130
