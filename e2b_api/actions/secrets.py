"""Secrets. One reaches a host only through a header rule, which makes a credential of it."""

import re

from django.db import transaction
from django.utils import timezone

from credentials.actions import credentials
from credentials.actions.grants import take_turn
from e2b_api.access import visible_secrets
from e2b_api.limits import MAX_SECRETS
from e2b_api.models import Secret
from tenants import audit
from tenants.errors import Conflict, Invalid
from tenants.models import Member
from tenants.rights import Right

REFERENCE = "${e2b."

_WITH_SECRET = re.compile(r"((?:[^$]{0,99}[^$A-Za-z0-9])?)\$\{e2b\.secrets\.([^{}]{1,200})\}")
_SCHEME = re.compile(r"(?i)(bearer|basic|token) ")


def split_header(member: Member, value: str) -> tuple[str, Secret | str]:
    """What anyone may see of a header's value, and the rest, which is masked in replies."""
    if REFERENCE not in value:
        prefix = scheme[0] if (scheme := _SCHEME.match(value)) else ""
        return prefix, value.removeprefix(prefix)
    if not (found := _WITH_SECRET.fullmatch(value)):
        raise Invalid(
            "rules: A header may end in one secret, as in `Bearer ${e2b.secrets.NAME}`, and no more."
        )
    if secret := visible_secrets(member).filter(name=found[2]).first():
        return found[1], secret
    raise Invalid(f"rules: There is no secret named {found[2]}.")


def create_secret(member: Member, name: str, value: str, metadata: dict[str, str] | None = None) -> Secret:
    member.require(Right.MANAGE)
    secret = Secret(tenant=member.tenant, name=name, metadata=metadata or {})
    secret.seal(value)
    with transaction.atomic():
        take_turn(member.tenant_id)
        if visible_secrets(member).filter(name=name).exists():
            raise Conflict("Another secret has that name.")
        if visible_secrets(member).count() >= MAX_SECRETS:
            raise Conflict(f"A tenant has at most {MAX_SECRETS} secrets.")
        secret.save(force_insert=True)
        audit.record(member.tenant, "secret.created", secret)
    return secret


def update_secret(member: Member, secret: Secret, value: str, metadata: dict[str, str] | None = None) -> None:
    """Running sandboxes send the new value from their next request."""
    member.require(Right.MANAGE)
    with transaction.atomic():
        take_turn(member.tenant_id)
        secret.refresh_from_db()
        secret.seal(value)
        secret.version, secret.updated_at = secret.version + 1, timezone.now()
        secret.metadata = secret.metadata if metadata is None else metadata
        secret.save()
        audit.record(member.tenant, "secret.rotated", secret)
        for rule in secret.rules.select_related("credential"):
            credentials.rotate_credential(member, rule.credential, secret=value)


@transaction.atomic
def delete_secret(member: Member, secret: Secret) -> None:
    member.require(Right.MANAGE)
    take_turn(member.tenant_id)
    for rule in secret.rules.select_related("credential"):
        credentials.revoke_credential(member, rule.credential)
    audit.record(member.tenant, "secret.deleted", secret)
    secret.delete()
