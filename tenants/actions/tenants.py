from typing import Any

from django.contrib.auth.hashers import make_password
from django.core.exceptions import ValidationError
from django.db import transaction
from django.utils import timezone

from tenants import keys
from tenants.actions.names import clean_name
from tenants.errors import NotFound
from tenants.models import Member, Tenant, User
from tenants.rights import Right, Role


@transaction.atomic
def create_tenant(name: str) -> Member:
    """Returns its owner, who can sign in once they have followed a password link."""
    tenant = Tenant(name=clean_name(name))
    keys.give_keys(tenant)
    tenant.save()
    return add_member(tenant, User.objects.create(password=make_password(None)), Role.OWNER)


def add_member(tenant: Tenant, user: User, role: Role) -> Member:
    return Member.objects.create(tenant=tenant, user=user, role=role)


def update_tenant(member: Member, **changes: Any) -> None:
    """Takes the fields of `TenantChangesSerializer`."""
    member.require(Right.MANAGE)
    if "name" in changes:
        changes["name"] = clean_name(changes["name"])
    if changes.get("record_terminals") and not member.tenant.record_terminals:
        changes["recording_since"] = timezone.now()
    for name, value in changes.items():
        setattr(member.tenant, name, value)
    member.tenant.save(update_fields=list(changes))


def set_quota(tenant_id: str, megabytes: int | None) -> None:
    """For the operator alone. None takes the server's default, and 0 is no quota."""
    try:
        found = Tenant.objects.filter(pk=tenant_id).update(storage_quota_mb=megabytes)
    except ValidationError:
        found = 0
    if not found:
        raise NotFound("No such tenant.")
