"""`space templates`."""

from argparse import Namespace

from space_client.client import Client
from space_client.commands.finding import find_session, find_snapshot, pick
from space_client.commands.printing import Progress, ask_secret, report, show_log, table
from space_client.errors import ClientError


def ls(client: Client, options: Namespace) -> None:
    found = list(client.templates())
    rows = ((each.id[:8], each.state, each.created_at, each.name) for each in found)
    report(options, [each.raw for each in found], *table(("ID", "STATE", "CREATED", "NAME"), rows))


def build(client: Client, options: Namespace) -> None:
    if not options.archive:
        origin = {name: getattr(options, name) for name in ("base", "snapshot", "image", "username")}
        session, _, snapshot = (options.snapshot or "").rpartition(":")
        if session:
            origin["snapshot"] = find_snapshot(find_session(client, session), snapshot)
        password = options.username and ask_secret("The registry's password")
        made = client.build_template(options.name, options.run, password=password, on_log=show_log, **origin)
    elif options.run:
        raise ClientError("Import the archive first, then build on it with --base and --run.")
    else:
        with Progress() as progress:
            made = client.import_template(
                options.name, options.archive, on_progress=progress, on_log=show_log
            )
    report(options, made.raw, str(made.digest))


def remove(client: Client, options: Namespace) -> None:
    template = pick(client.templates(), options.name, "template")
    client.delete_template(template.id)
    report(options, {"id": template.id})
