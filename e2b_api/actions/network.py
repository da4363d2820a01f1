"""E2B's network options, as a session's rules and credentials. None changes what the tenant allows."""

import ipaddress
from dataclasses import dataclass
from secrets import token_hex
from typing import Self

from django.db import transaction

from credentials.actions import credentials, grants
from credentials.models import Credential, Kind
from e2b_api.actions.secrets import split_header
from e2b_api.limits import MAX_HEADER_RULES
from e2b_api.models import HeaderRule
from network import typed
from network.actions import rules
from network.models import NetworkRule
from network.policy import Reach
from sandboxes.models import Session
from space_runtime.egress import Place, Rule
from tenants.coordination import scope
from tenants.errors import Forbidden, Invalid
from tenants.models import Member
from tenants.rights import Right

EVERYTHING = ("0.0.0.0/0", "::/0")

_HTTPS = 443


@dataclass(frozen=True, repr=False)
class Wish:
    allow: list[str]
    closed: bool
    # By host and header's name.
    headers: dict[tuple[str, str], str]

    @classmethod
    def of(
        cls, allow: list[str], deny: list[str], headers: dict[tuple[str, str], str], *, internet: bool
    ) -> Self:
        closed = (not internet or EVERYTHING[0] in deny) and EVERYTHING[0] not in allow
        if not closed and not set(deny) <= set(EVERYTHING):
            raise Invalid(
                f"denyOut: The gateway goes by names. Deny {EVERYTHING[0]}, and list hosts in allowOut."
            )
        if len(headers) > MAX_HEADER_RULES:
            raise Invalid(f"rules: At most {MAX_HEADER_RULES} headers.")
        return cls([_host(each) for each in allow if each not in EVERYTHING], closed, headers)


def _host(given: str) -> str:
    try:
        addresses = ipaddress.ip_network(given.strip(), strict=False)
    except ValueError:
        return given
    if addresses.num_addresses > 1:
        raise Invalid("allowOut: The gateway takes host names and single addresses, not ranges.")
    return f"[{addresses[0]}]" if addresses.version == 6 else str(addresses[0])


def check(member: Member, wish: Wish) -> None:
    """Before anything is made."""
    if wish.headers and not member.may(Right.MANAGE):
        raise Forbidden(
            "rules: A header that the gateway adds is a credential, which takes the right to manage."
        )
    for (host, _), value in wish.headers.items():
        typed.one_place(host, "rules")
        split_header(member, value)


def replace(member: Member, session: Session, wish: Wish) -> None:
    """A refusal changes nothing, and on the way the session never reaches more than before or after."""
    check(member, wish)
    wanted = set(map(Rule, typed.places(wish.allow, "allowOut")))
    with transaction.atomic():
        rules.replace_rules(member, session, wanted, only=wish.closed)
        set_headers(member, session, wish)


def set_headers(member: Member, session: Session, wish: Wish) -> None:
    """A grant lets its requests through, which in E2B a rule alone doesn't. So its host must be allowed."""
    for grant in session.grants.filter(credential__in=HeaderRule.objects.values("credential")):
        grants.revoke_grant(member, grant)
    for (host, header), value in wish.headers.items():
        place = typed.one_place(host, "rules")
        place = Place(place.host, place.port or _HTTPS)
        if Reach(session).includes(place):
            with transaction.atomic():
                grants.grant(member, session, _credential(member, place, header, value))
        elif not wish.closed:
            raise Invalid(f"rules: The tenant doesn't allow {place}. Add it to allowOut.")


def _credential(member: Member, place: Place, header: str, value: str) -> Credential:
    (prefix, rest), mark = split_header(member, value), token_hex(6)
    made = credentials.create_credential(
        member,
        name=f"e2b-{mark}",
        kind=Kind.HEADER,
        header=header,
        prefix=prefix,
        always=True,
        secret=rest if isinstance(rest, str) else rest.open(),
        hosts=[str(place)],
        env=f"E2B_HEADER_{mark.upper()}",
        admins_only=True,
    )
    HeaderRule.objects.create(credential=made, secret=None if isinstance(rest, str) else rest)
    return made


def forget_unused_headers() -> None:
    """Each was made with its grant, and a fork's grant keeps it too."""
    for rule in HeaderRule.objects.filter(credential__grants=None).select_related("credential"):
        with scope.within(rule.credential.tenant_id):
            credentials.erase_credential(rule.credential)


def allowed_hosts(session: Session) -> list[str]:
    return sorted(map(str, NetworkRule.objects.filter(session=session)))
