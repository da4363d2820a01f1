"""The operator's commands for accounts. None is quiet: each is in the audit log of the tenants concerned."""

import argparse
from collections.abc import Callable
from typing import TYPE_CHECKING, Any
from uuid import UUID

from space_portal.data_folder import DataFolder
from space_portal.environment import SettingError
from space_portal.operator import as_operator

if TYPE_CHECKING:
    from tenants.models import User

Command = Callable[[DataFolder, argparse.Namespace], str]


def add_parsers(commands: Any, common: argparse.ArgumentParser) -> None:
    def add(under: Any, name: str, command: Command, text: str, **defaults: object) -> Any:
        def run(folder: DataFolder, options: argparse.Namespace) -> int:
            folder.open_existing()
            with as_operator():
                print(command(folder, options))
            return 0

        parser = under.add_parser(name, parents=[common], help=text)
        parser.set_defaults(run=run, **defaults)
        return parser

    def group(name: str, text: str) -> Any:
        return commands.add_parser(name, help=text).add_subparsers(required=True, metavar="ACTION")

    link = add(commands, "password-link", _password_link, "print a link that sets a password")
    link.add_argument("email", nargs="?", metavar="EMAIL", help="default: the tenant's first owner")
    link.add_argument("--tenant", type=UUID, metavar="ID", help="default: the first tenant")

    operator = group("operator", "say who may use the operator pages")
    recover = group("recover", "let people back in who are locked out")
    for parser in (
        add(operator, "add", _set_operator, "make an account an operator", wanted=True),
        add(operator, "remove", _set_operator, "take that away", wanted=False),
        add(recover, "two-step", _reset_two_step, "remove an account's authenticator app and recovery codes"),
    ):
        parser.add_argument("email", metavar="EMAIL")
        parser.add_argument("--tenant", type=UUID, metavar="ID", help="if several accounts have the address")
    rules = add(recover, "sign-in-rules", _lift_rules, "stop a tenant requiring two-step or single sign-on")
    rules.add_argument("tenant", type=UUID, metavar="ID")


def _account(options: argparse.Namespace) -> "User":
    from tenants.access import first_owner
    from tenants.actions.recovery import find_account

    if options.email is not None:
        return find_account(options.email, options.tenant)
    if (owner := first_owner(options.tenant)) is None:
        raise SettingError("No such user or tenant.")
    return owner.user


def _password_link(folder: DataFolder, options: argparse.Namespace) -> str:
    from tenants.actions.passwords import issue_password_link

    return issue_password_link(_account(options), folder.last_url())


def _set_operator(folder: DataFolder, options: argparse.Namespace) -> str:
    from tenants.actions import recovery

    recovery.set_operator(user := _account(options), options.wanted)
    return f"{recovery.describe(user)} is {'an' if options.wanted else 'no longer an'} operator."


def _reset_two_step(folder: DataFolder, options: argparse.Namespace) -> str:
    from tenants.actions import recovery

    recovery.reset_two_step(user := _account(options))
    return f"{recovery.describe(user)} is signed out, and has no second step now."


def _lift_rules(folder: DataFolder, options: argparse.Namespace) -> str:
    from tenants.actions import recovery

    recovery.lift_rules(options.tenant)
    return "The tenant no longer requires two-step sign-in or single sign-on."
