"""`space ssh`: becomes OpenSSH's client, with all that it needs on its command line."""

import argparse
import os

from space_client import openssh
from space_client.sessions import find_session
from space_client.settings import Settings


def run(options: argparse.Namespace) -> int:
    settings = Settings.load(options.data_dir)
    host = find_session(settings, options.session) + openssh.HOST_SUFFIX
    flags = [f"-o{name}={value}" for name, value in openssh.options(settings.folder).items()]
    os.execv(openssh.program("ssh"), ["ssh", *flags, host, *options.command])
