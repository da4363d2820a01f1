"""The client's commands without the portal's. OpenSSH starts this for each connection."""

import argparse
import sys

from space_client import commands

parser = argparse.ArgumentParser(prog="space")
commands.register(parser.add_subparsers(required=True, metavar="COMMAND"))
sys.exit(commands.run(commands.parse(parser)))
