"""The `space` command. Imports wait until they are needed: Django reads the environment that is set here."""

import argparse
import os
import sys
from collections.abc import Sequence
from importlib.util import find_spec
from pathlib import Path
from uuid import UUID

from space_client import commands as client_commands
from space_portal import (
    account_commands,
    bundle_command,
    environment,
    fleet_commands,
    joined_node,
    node_commands,
    services,
    tenant_commands,
    up,
)
from space_portal.backup import commands as backup_commands
from space_portal.data_folder import DataFolder, FleetHome
from space_portal.environment import SettingError
from space_portal.operator import as_operator
from space_portal.process import say
from tenants.errors import SpaceError


def main(argv: Sequence[str] | None = None) -> int:
    arguments = list(sys.argv[1:] if argv is None else argv)
    os.environ["DJANGO_SETTINGS_MODULE"] = "space_portal.settings"
    try:
        if arguments[:1] == ["test"]:
            return _test(arguments[1:])  # Not through argparse, which would take pytest's flags for ours.
        options = client_commands.parse(_parser(), arguments)
        if "client_command" in options:
            return client_commands.run(options)
        if getattr(options, "data_dir", None):
            os.environ["SPACE_DATA_DIR"] = options.data_dir
        home = FleetHome if services.is_fleet() else DataFolder
        status: int = options.run(home(environment.data_dir()), options)
        return status
    except (SettingError, SpaceError) as error:
        print(f"space: {error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return 130


def _parser() -> argparse.ArgumentParser:
    common = argparse.ArgumentParser(add_help=False)
    common.add_argument("--data-dir", metavar="DIR", help="default: ~/.local/share/space-portal")
    parser = argparse.ArgumentParser(
        prog="space", description="Sandboxes that you can watch, rewind and fork."
    )
    commands = parser.add_subparsers(required=True, metavar="COMMAND")

    listening = argparse.ArgumentParser(add_help=False)
    listening.add_argument(
        "--port",
        type=_port,
        default=os.environ.get("SPACE_PORT") or environment.DEFAULT_PORT,
        help="0 picks a free one (default: %(default)s)",
    )
    listening.add_argument(
        "--host",
        default=os.environ.get("SPACE_HOST") or environment.DEFAULT_HOST,
        help="the address to listen on (default: %(default)s)",
    )
    serve = commands.add_parser("up", parents=[common, listening], help="set up what is missing, then serve")
    serve.add_argument(
        "--public-url",
        metavar="URL",
        default=os.environ.get("SPACE_PUBLIC_URL"),
        help="where browsers reach the portal, if it is behind a proxy",
    )
    serve.add_argument(
        "--demo", action="store_true", help="run a small scripted task once, to have a timeline to explore"
    )
    serve.set_defaults(run=_up)

    client_commands.register(commands)
    commands.add_parser("test", help="set up what is missing, then run pytest with the given arguments")
    doctor = commands.add_parser("doctor", parents=[common], help="say what this machine can run")
    doctor.set_defaults(run=_doctor)

    tenant_commands.add_parsers(commands, common)
    account_commands.add_parsers(commands, common)
    fleet_commands.add_parsers(commands, listening)
    joined_node.add_parser(commands, common)
    node_commands.add_parsers(commands, common)
    backup_commands.add_parsers(commands, common)
    bundle_command.add_parsers(commands)

    store = commands.add_parser("store", help="look after the store of snapshots").add_subparsers(
        required=True, metavar="ACTION"
    )
    check = store.add_parser("check", parents=[common], help="verify it all, and say what any damage affects")
    check.set_defaults(run=_check_store)

    audit = commands.add_parser("audit", help="look after the audit log").add_subparsers(
        required=True, metavar="ACTION"
    )
    verify = audit.add_parser("verify", parents=[common], help="check that no entry was changed or removed")
    source = verify.add_mutually_exclusive_group()
    source.add_argument("--tenant", type=UUID, metavar="ID", help="default: every tenant")
    source.add_argument("--file", type=Path, help="an export in JSON Lines; needs no data folder")
    verify.add_argument("--checkpoint", default="", help="what an earlier check printed")
    verify.add_argument("--filtered", action="store_true", help="the file may leave entries out")
    verify.set_defaults(run=_verify_audit)

    root = commands.add_parser("root-key", help="look after the installation's own key").add_subparsers(
        required=True, metavar="ACTION"
    )
    rotate = root.add_parser("rotate", parents=[common], help="replace it, and rewrap all that it wraps")
    rotate.set_defaults(run=_rotate_root_key)
    rewrap = root.add_parser("rewrap", parents=[common], help="rewrap all under the first key in its file")
    rewrap.set_defaults(run=_rewrap)
    return parser


def _port(text: str) -> int:
    if not (text.isdecimal() and int(text) <= 65535):
        raise argparse.ArgumentTypeError(f"{text!r} is not a port from 0 to 65535")
    return int(text)


def _up(folder: DataFolder, options: argparse.Namespace) -> int:
    if options.public_url:
        os.environ["SPACE_PUBLIC_URL"] = environment.origin(options.public_url)
    return up.run(folder, options.host.strip("[]"), options.port, demo=options.demo)


def _doctor(folder: DataFolder, options: argparse.Namespace) -> int:
    from space_portal import doctor

    return doctor.run()


def _test(arguments: list[str]) -> int:

    from space_runtime.setup import default_cache, prepare

    checkout = Path(__file__).resolve().parent.parent
    if not (checkout / "tests/conftest.py").is_file() or find_spec("pytest") is None:
        raise SettingError("The tests are in the source checkout. Run `./space test` there.")
    for problem in prepare(default_cache(), None, say).problems:
        say(f"Note: {problem.what} {problem.fix}")
    if not Path.cwd().is_relative_to(checkout):
        os.chdir(checkout)
    for name in ("DATABASE_URL", "SPACE_STORE_URL"):  # The tests start servers of their own.
        os.environ.pop(name, None)
    runners = {"--postgresql": "tests.support.on_postgresql", "--cluster": "tests.support.cluster"}
    flag = next((each for each in arguments if each in runners), None)
    runner = runners[flag] if flag else "pytest"
    os.execv(sys.executable, [sys.executable, "-m", runner, *(each for each in arguments if each != flag)])


def _check_store(folder: DataFolder, options: argparse.Namespace) -> int:
    folder.open_existing()
    from space_portal import store_check

    return store_check.run()


def _verify_audit(folder: DataFolder, options: argparse.Namespace) -> int:
    import django

    if options.file:
        django.setup()
    else:
        folder.open_existing()
    from space_portal import audit_check

    if options.file:
        return audit_check.check_export(options.file, options.checkpoint, filtered=options.filtered)
    return audit_check.check_database(options.tenant, options.checkpoint)


def _rotate_root_key(folder: DataFolder, options: argparse.Namespace) -> int:
    folder.open_existing()
    with as_operator():
        count = folder.rotate_root_key()
    print(f"The root key is new, and {count} tenants' keys are rewrapped. Back up {folder.secrets} again.")
    return 0


def _rewrap(folder: DataFolder, options: argparse.Namespace) -> int:
    folder.open_existing()
    from tenants.encryption import root, scrubbing

    with as_operator():
        count = root.rewrap()
    scrubbing.scrub()
    print(f"{count} tenants' keys are rewrapped. Only the first line of root-key is needed now.")
    return 0
