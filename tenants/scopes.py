"""What an API key may be given: the rights, and running the installation."""

from collections.abc import Iterable

from tenants.models import Member
from tenants.rights import Right

OPERATE = "operate"

DESCRIPTIONS: dict[str, str] = {
    Right.SEE: "List sessions, with their state and timeline.",
    Right.READ: "Read files, output and recordings, and watch terminals.",
    Right.WORK: "Create, run, type, write, snapshot, rewind, fork and delete.",
    Right.MANAGE: "Change settings, people, keys, credentials and network rules, and read the audit log.",
    Right.OWN: "Change the tenant's owners and its encryption key, and delete it.",
    OPERATE: "Manage tenants' quotas, and add nodes, which can read the data of the tenants that they serve.",
}
SCOPES = [str(scope) for scope in DESCRIPTIONS]
SESSION_SCOPES = [str(scope) for scope in (Right.SEE, Right.READ, Right.WORK)]

# Whoever can run a command can read any file, so a key that claimed otherwise would mislead.
_INCLUDES: dict[str, tuple[str, ...]] = {
    Right.READ: (Right.SEE,),
    Right.WORK: (Right.SEE, Right.READ),
    Right.MANAGE: (Right.SEE,),
    Right.OWN: (Right.SEE, Right.MANAGE),
}


def completed(scopes: Iterable[str]) -> list[str]:
    """With all that they include, in the usual order."""
    whole = {each for scope in scopes for each in (scope, *_INCLUDES.get(scope, ()))}
    return [scope for scope in SCOPES if scope in whole]


def may_operate(member: Member) -> bool:
    """A tenant's own identity provider can sign anyone in as its member, so that never counts."""
    if not member.user.is_operator or member.by_sso_alone:
        return False
    return member.key is None or OPERATE in member.key.scopes


def held_by(member: Member) -> list[str]:
    """What this request may do today, and so the most that it can hand on."""
    return [str(right) for right in Right if member.may(right)] + ([OPERATE] if may_operate(member) else [])
