"""`space nodes`: the operator's side of nodes. Imports wait until Django has been started."""

import argparse
import json
import sys
import time
from collections.abc import Callable
from typing import Any

from space_portal.data_folder import DataFolder
from space_portal.environment import SettingError
from space_portal.operator import as_operator

_LOOK_SECONDS = 1


def add_parsers(commands: Any, common: argparse.ArgumentParser) -> None:
    actions = commands.add_parser("nodes", help="manage nodes").add_subparsers(
        required=True, metavar="ACTION"
    )

    def add(name: str, command: Callable[[argparse.Namespace], None], text: str) -> Any:
        def run(folder: DataFolder, options: argparse.Namespace) -> int:
            folder.open_existing()
            from rest_framework.exceptions import ValidationError

            from tenants.api.exceptions import as_space_error

            try:
                with as_operator():
                    command(options)
            except ValidationError as error:
                raise SettingError(str(as_space_error(error))) from None
            return 0

        parser = actions.add_parser(name, parents=[common], help=text)
        parser.set_defaults(run=run)
        if name != "list":
            parser.add_argument("name", metavar="NAME")
        return parser

    add("list", _list, "print each node's state, load, version and backends")
    invite = add("add", _invite, "print the token with which a machine joins, once")
    invite.add_argument("--tenant", metavar="ID", help="it runs only this tenant's sessions")
    for parser in (invite, add("change", _change, "set a node's labels or limits")):
        parser.add_argument("--label", action="append", metavar="NAME=VALUE", help="may be repeated")
        parser.add_argument("--max-sessions", metavar="N", help="or `none`")
        parser.add_argument("--max-memory-mb", metavar="N", help="for the sum of sessions' limits, or `none`")
    drain = add("drain", _drain, "move its sessions to other nodes, and give it no new ones")
    drain.add_argument("--force", action="store_true", help="also those that lose their processes by it")
    drain.add_argument(
        "--wait", type=float, default=0, metavar="SECONDS", help="fail unless it is empty by then"
    )
    add("reopen", _reopen, "let a drained node take sessions again")
    add("revoke", _revoke, "shut a node out for good")


def _settings(options: argparse.Namespace) -> dict[str, Any]:
    from sandboxes.text import typed_labels

    given = {name: getattr(options, name) for name in ("max_sessions", "max_memory_mb")}
    limits = {name: None if text == "none" else text for name, text in given.items() if text}
    return limits | ({} if options.label is None else {"labels": typed_labels(options.label)})


def _show(name: str, **more: str) -> None:
    from dashboard.api.nodes import described
    from sandboxes.actions import nodes

    print(json.dumps(described(nodes.find_node(name)) | more, default=str))


def _list(options: argparse.Namespace) -> None:
    from sandboxes.actions import nodes

    for node in nodes.all_nodes():
        _show(node.name)


def _invite(options: argparse.Namespace) -> None:
    from dashboard.api.node_serializers import NewNodeSerializer
    from sandboxes.actions import nodes
    from tenants.api.serializers import validated

    wish = {"name": options.name, "tenant": options.tenant, **_settings(options)}
    node, token = nodes.invite(**validated(NewNodeSerializer, wish))
    _show(node.name, token=token)


def _change(options: argparse.Namespace) -> None:
    from dashboard.api.node_serializers import NodeChangesSerializer
    from sandboxes.actions import nodes
    from tenants.api.serializers import validated

    nodes.change(nodes.find_node(options.name), **validated(NodeChangesSerializer, _settings(options)))
    _show(options.name)


def _drain(options: argparse.Namespace) -> None:
    from sandboxes.actions import nodes

    nodes.drain(nodes.find_node(options.name), force=options.force)
    deadline = time.monotonic() + options.wait
    while options.wait and (left := nodes.find_node(options.name).awake):
        if time.monotonic() >= deadline:
            raise SettingError(
                f"It still has {left} of its sessions. They lack another node's room, or --force."
            )
        time.sleep(_LOOK_SECONDS)
    _show(options.name)


def _reopen(options: argparse.Namespace) -> None:
    from sandboxes.actions import nodes

    nodes.end_drain(nodes.find_node(options.name))
    _show(options.name)


def _revoke(options: argparse.Namespace) -> None:
    from sandboxes.actions import nodes

    nodes.revoke(nodes.find_node(options.name))
    print("It is shut out. On its machine, `space node --leave` removes what it holds.", file=sys.stderr)
