"""`space ssh`: becomes OpenSSH's client, with all that it needs on its command line."""

import argparse
import os

from space_client import openssh
from space_client.client import Client
from space_client.commands.finding import find_session


def run(client: Client, options: argparse.Namespace) -> int:
    settings = client.settings
    host = find_session(client, options.session).id + openssh.HOST_SUFFIX
    flags = [f"-o{name}={value}" for name, value in openssh.options(settings.folder).items()]
    os.execv(openssh.program("ssh"), ["ssh", *flags, host, *options.command])
