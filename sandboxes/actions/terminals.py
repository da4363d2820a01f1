"""Terminals. One is opened by attaching to it, over the websocket."""

import re

from sandboxes import guests, replies
from sandboxes.models import Session
from sandboxes.replies import Terminal
from tenants import audit
from tenants.errors import Invalid

DEFAULT_TERMINAL = "main"


def check_name(name: str) -> str:
    if not re.fullmatch(r"\w[\w .-]{0,39}", name):
        raise Invalid(
            "name: A terminal's name is up to 40 letters, digits, spaces, dots, dashes and underscores, "
            "and starts with a letter or digit.",
            field="name",
        )
    return name


def list_terminals(session: Session, *, wake: bool = False) -> list[Terminal]:
    """Without `wake`, a paused session is a 409 `paused`."""
    return guests.call(session, "terminal.list", {}, replies.terminals, wake=wake, reads_only=True)


def close_terminal(session: Session, name: str) -> None:
    audit.record(session.tenant, "terminal.closed", session, terminal=check_name(name))
    guests.call(session, "terminal.close", {"name": name}, replies.nothing)
