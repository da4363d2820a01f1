"""What the pages say of the switches, and of why a button is disabled."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

from network.actions import rules
from sandboxes.models import Session
from tenants.errors import Forbidden
from tenants.models import Member
from tenants.rights import Right


@dataclass(frozen=True)
class Switch:
    title: str
    about: str
    when_turned_on: str
    when_turned_off: str


_CUT_OFF = "Open connections to them are closed at once, unless a rule or a credential allows them."

SWITCHES = {
    "registries": Switch(
        "Package registries",
        "Lets pip, npm and apt install packages. Nothing can be published.",
        "Every session can read from the package registries that the operator has set up.",
        f"Sessions can no longer install from the registries. {_CUT_OFF}",
    ),
    "public_internet": Switch(
        "Public internet",
        "Allows every public host on ports 80 and 443. Private addresses stay closed.",
        "Code in any session can then send whatever it can read to anyone. "
        "Credentials still go only to their own hosts, and everything is still logged.",
        f"Sessions no longer reach all public hosts. {_CUT_OFF}",
    ),
    "admins_only": Switch(
        "Only admins allow hosts",
        "When off, whoever may work in a session may also allow hosts for that session.",
        "Members and their keys can then only ask for a host. "
        "The rules that members have added stop counting at once, and stay listed for an admin to confirm.",
        "Members can allow hosts for a session again, and the rules that they added count again.",
    ),
}


def _refusal(check: Callable[[], None]) -> str:
    try:
        check()
    except Forbidden as error:
        return error.message
    return ""


def cannot_manage(member: Member) -> str:
    return "" if member.may(Right.MANAGE) else "Only an owner or an admin can change this."


def cannot_allow(member: Member, session: Session) -> str:
    return _refusal(partial(rules.require_widening, member, session))
