"""`space ls`, `new`, `pause`, `resume`, `backends`, `move` and `rm`."""

from argparse import Namespace

from space_client.client import Client
from space_client.commands.finding import find_session
from space_client.commands.printing import confirm, report, show_log, table
from space_client.errors import ClientError
from space_client.session import Session


def ls(client: Client, options: Namespace) -> None:
    found = [each.info for each in client.sessions(" ".join(options.words), state=options.state)]
    rows = ((each.id[:8], each.state, each.template, each.created_at, each.name) for each in found)
    report(
        options, [each.raw for each in found], *table(("ID", "STATE", "TEMPLATE", "CREATED", "NAME"), rows)
    )


def new(client: Client, options: Namespace) -> None:
    session = client.create_session(
        options.name,
        template=options.template,
        env=dict(options.env),
        labels=dict(options.label),
        credentials=options.credential,
        allow=options.allow,
        backend=options.backend,
        minimum_isolation=options.minimum_isolation,
        limits=options.memory and {"memory_mb": options.memory},
        on_log=show_log,
    )
    report(options, session.info.raw, session.id)


def _named(client: Client, options: Namespace) -> list[Session]:
    """All are found before any is changed."""
    return list({each.id: each for each in (find_session(client, name) for name in options.session)}.values())


def pause(client: Client, options: Namespace) -> None:
    report(options, [each.pause().raw for each in _named(client, options)])


def resume(client: Client, options: Namespace) -> None:
    report(options, [each.resume().raw for each in _named(client, options)])


def backends(client: Client, options: Namespace) -> None:
    found = client.backends()
    rows = (
        (
            each.name,
            each.level,
            "memory and files" if each.memory_snapshots else "files only",
            "yes" if each.allowed else "no",
        )
        for each in found
    )
    report(options, [each.raw for each in found], *table(("NAME", "LEVEL", "SNAPSHOTS", "ALLOWED"), rows))


def move(client: Client, options: Namespace) -> None:
    if not (options.backend or options.minimum_isolation):
        raise ClientError("Name a backend, or give --minimum-isolation. `space backends` lists them.")
    session = find_session(client, options.session)
    if not options.yes:
        confirm(f"Moving {session.info.name} keeps its files, ends its processes and empties /tmp.")
    moved = session.move(options.backend, minimum_isolation=options.minimum_isolation)
    report(options, moved.raw, f"It is on the {moved.backend} backend.")


def remove(client: Client, options: Namespace) -> None:
    for session in (sessions := _named(client, options)):
        session.delete()
    report(options, [{"id": each.id} for each in sessions])
