"""`space credentials`."""

from argparse import Namespace

from space_client.client import Client
from space_client.commands.finding import find_session, pick
from space_client.commands.printing import ask_secret, report, table


def ls(client: Client, options: Namespace) -> None:
    found = list(client.credentials())
    rows = ((each.name, each.kind, each.env, each.status, " ".join(each.hosts)) for each in found)
    report(
        options, [each.raw for each in found], *table(("NAME", "KIND", "VARIABLE", "STATUS", "HOSTS"), rows)
    )


def add(client: Client, options: Namespace) -> None:
    fields = {
        "hosts": options.host or None,
        "env": options.env,
        "preset": options.preset,
        "kind": options.kind,
    }
    made = client.create_credential(options.name, ask_secret("The secret"), **fields | dict(options.option))
    report(options, made.raw, f"Added. A session that is granted it has a placeholder in ${made.env}.")


def rotate(client: Client, options: Namespace) -> None:
    credential = pick(client.credentials(), options.name, "credential")
    report(options, client.rotate_credential(credential.id, ask_secret("The new secret")).raw)


def remove(client: Client, options: Namespace) -> None:
    credential = pick(client.credentials(), options.name, "credential")
    client.delete_credential(credential.id)
    report(options, {"id": credential.id})


def grant(client: Client, options: Namespace) -> None:
    report(options, find_session(client, options.session).grant(options.name, expires_in=options.seconds).raw)


def revoke(client: Client, options: Namespace) -> None:
    find_session(client, options.session).revoke(options.name)
    report(options, {"name": options.name})
