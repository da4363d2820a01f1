"""E2B's network options, as a session's rules and credentials. None changes what the tenant allows."""

import ipaddress
import re
from dataclasses import dataclass
from datetime import timedelta
from typing import Self

from django.db import transaction
from django.utils import timezone

from credentials.actions import credentials, grants
from credentials.models import Credential, Kind
from e2b_api.actions.secrets import filled, named_in
from e2b_api.limits import MAX_HEADER_RULES
from e2b_api.models import HeaderRule
from network import typed
from network.access import rules_of
from network.actions import rules
from network.models import NetworkRule
from sandboxes.models import Session
from space_runtime.egress import Rule
from tenants.errors import Forbidden, Invalid
from tenants.models import Member
from tenants.rights import Right

EVERYTHING = ("0.0.0.0/0", "::/0")

_SCHEME = re.compile(r"(?i)(bearer|basic|token) ")
_UNUSED_FOR = timedelta(minutes=1)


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
        named_in(member, value)


def replace(member: Member, session: Session, wish: Wish) -> None:
    """A refusal changes nothing, and on the way the session never reaches more than before or after."""
    check(member, wish)
    wanted = set(map(Rule, typed.places(wish.allow, "allowOut")))
    with transaction.atomic():
        if wanted:
            rules.require_widening(member, session)
        for row in rules_of(member, session):
            if row.rule not in wanted:
                rules.remove_rule(member, row)
        rules.save_rules(member, session, wanted, "")
        set_headers(member, session, wish)
        rules.set_own_rules_only(member, session, wish.closed)


def set_headers(member: Member, session: Session, wish: Wish) -> None:
    for grant in session.grants.filter(credential__in=HeaderRule.objects.values("credential")):
        grants.revoke_grant(member, grant)
    allowed = typed.places(wish.allow, "allowOut")
    for (host, header), value in wish.headers.items():
        place = typed.one_place(host, "rules")
        # A grant lets its requests through, which in E2B a rule alone doesn't.
        if not wish.closed or any(each.covers(place.host, port) for each in allowed for port in place.ports):
            with transaction.atomic():
                grants.grant(member, session, _credential(member, str(place), header, value))


def _credential(member: Member, host: str, header: str, value: str) -> Credential:
    """Without its scheme, so that the token alone is masked in replies too."""
    prefix = scheme[0] if (scheme := _SCHEME.match(value)) else ""
    rule, value = HeaderRule(tenant=member.tenant), value.removeprefix(prefix)
    secrets = named_in(member, value)
    rule.seal(value)
    rule.credential = credentials.create_credential(
        member,
        name=f"e2b-{rule.pk.hex[:12]}",
        kind=Kind.HEADER,
        header=header,
        prefix=prefix,
        always=True,
        secret=filled(value, secrets),
        hosts=[host],
        env=f"E2B_HEADER_{rule.pk.hex[:12].upper()}",
        admins_only=True,
    )
    rule.save(force_insert=True)
    rule.secrets.set(secrets)
    return rule.credential


def forget_unused_headers() -> None:
    old = HeaderRule.objects.filter(created_at__lt=timezone.now() - _UNUSED_FOR, credential__grants=None)
    for rule in old.select_related("credential"):
        credentials.erase_credential(rule.credential)


def allowed_hosts(session: Session) -> list[str]:
    return sorted(map(str, NetworkRule.objects.filter(session=session)))
