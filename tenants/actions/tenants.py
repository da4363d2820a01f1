from typing import Any

from django.contrib.auth.hashers import make_password
from django.db import transaction
from django.utils import timezone

from tenants import audit, keys
from tenants.actions.names import clean_name
from tenants.models import Member, Tenant, User
from tenants.rights import Right, Role


@transaction.atomic
def create_tenant(name: str) -> Member:
    """Returns its owner, who can sign in once they have followed a password link."""
    tenant = Tenant(name=clean_name(name))
    keys.give_keys(tenant)
    tenant.save()
    audit.record(tenant, "tenant.created", tenant)
    return add_member(tenant, User.objects.create(password=make_password(None)), Role.OWNER)


def add_member(tenant: Tenant, user: User, role: Role) -> Member:
    return Member.objects.create(tenant=tenant, user=user, role=role)


@transaction.atomic
def update_tenant(member: Member, **changes: Any) -> None:
    """Takes the fields of `TenantChangesSerializer`."""
    member.require(Right.MANAGE)
    if "name" in changes:
        changes["name"] = clean_name(changes["name"])
    if news := {name: value for name, value in changes.items() if value != getattr(member.tenant, name)}:
        audit.record(member.tenant, "tenant.changed", member.tenant, **news)
    if changes.get("record_terminals") and not member.tenant.record_terminals:
        changes["recording_since"] = timezone.now()
    for name, value in changes.items():
        setattr(member.tenant, name, value)
    member.tenant.save(update_fields=list(changes))


@transaction.atomic
def create_first_tenant() -> Member:
    """Whoever sets the server up runs it, so its owner is an operator."""
    owner = create_tenant("My team")
    owner.user.is_operator = True
    owner.user.save(update_fields=["is_operator"])
    return owner
