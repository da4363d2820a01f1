"""Secrets. One reaches a host only through a header rule, which makes a credential of it."""

import re
from collections.abc import Iterable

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

_REFERENCE = re.compile(r"\$\{e2b\.secrets\.([^{}]{1,200})\}")


def named_in(member: Member, value: str) -> list[Secret]:
    if "${e2b." in _REFERENCE.sub("", value):
        raise Invalid("rules: Only secrets can be filled in. Identity tokens are not served.")
    names = set(_REFERENCE.findall(value))
    found = list(visible_secrets(member).filter(name__in=names))
    if missing := names - {each.name for each in found}:
        raise Invalid(f"rules: There is no secret named {min(missing)}.")
    return found


def filled(value: str, secrets: Iterable[Secret]) -> str:
    values = {each.name: each.open() for each in secrets}
    return _REFERENCE.sub(lambda found: values[found[1]], value)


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
        for rule in secret.rules.select_related("credential", "tenant"):
            credentials.rotate_credential(
                member, rule.credential, secret=filled(rule.open(), rule.secrets.all())
            )


@transaction.atomic
def delete_secret(member: Member, secret: Secret) -> None:
    member.require(Right.MANAGE)
    take_turn(member.tenant_id)
    for rule in secret.rules.select_related("credential"):
        credentials.revoke_credential(member, rule.credential)
    audit.record(member.tenant, "secret.deleted", secret)
    secret.delete()
