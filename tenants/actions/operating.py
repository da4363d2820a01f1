"""What an operator does to tenants. Each act is in the audit log of the tenant that it touches."""

from uuid import UUID

from django.conf import settings
from django.db import transaction
from django.db.models import QuerySet

from tenants import audit
from tenants.actions.passwords import issue_password_link
from tenants.actions.tenants import create_tenant
from tenants.coordination import scope
from tenants.errors import Forbidden, NotFound
from tenants.models import Member, Prices, Quotas, Tenant
from tenants.quotas import KINDS, STORAGE, locked, own_value
from tenants.scopes import OPERATE, may_operate


def enter_as_operator(member: Member) -> None:
    """The door to every operator's route. What follows is recorded as the operator's doing."""
    if not may_operate(member):
        if member.user.is_operator and member.key:
            raise Forbidden(f"This API key lacks the scope `{OPERATE}`.", code="missing_scope")
        if member.user.is_operator:
            raise Forbidden("Sign in with your password for this. A tenant's single sign-on doesn't count.")
        raise Forbidden("Only an operator of this installation may do this.")
    audit.identify(member, as_operator=True)
    scope.narrow_to(None)


def all_tenants(words: str = "") -> QuerySet[Tenant]:
    return Tenant.objects.filter(name__icontains=words, deleted_at=None).select_related("quotas")


def find_tenant(tenant_id: UUID) -> Tenant:
    if tenant := all_tenants().filter(pk=tenant_id).first():
        return tenant
    raise NotFound("No such tenant.")


@transaction.atomic
def open_tenant(name: str) -> tuple[Tenant, str]:
    """Returns the link for its owner. No route makes another, which would be a way into a tenant in use."""
    owner = create_tenant(name)
    return owner.tenant, issue_password_link(owner.user, settings.SPACE_PUBLIC_URL)


@transaction.atomic
def set_quotas(tenant_id: UUID, **values: float | None) -> Tenant:
    """None takes the server's default, and 0 is no quota. Sessions that are over a new quota run on."""
    if (tenant := locked(tenant_id)) is None:
        raise NotFound("No such tenant.")
    earlier = {kind.name: own_value(tenant, kind) for kind in KINDS}
    if changes := {name: value for name, value in values.items() if value != earlier[name]}:
        if STORAGE.name in changes:
            Tenant.objects.filter(pk=tenant_id).update(storage_quota_mb=changes[STORAGE.name])
        own = {name: value for name, value in changes.items() if name != STORAGE.name}
        Quotas.objects.update_or_create(tenant_id=tenant_id, defaults=own)
        audit.record(
            tenant, "quotas.changed", tenant, **changes, earlier={name: earlier[name] for name in changes}
        )
    return find_tenant(tenant_id)


@transaction.atomic
def set_prices(**values: float) -> Prices:
    prices = Prices.current()
    if changes := {name: value for name, value in values.items() if value != getattr(prices, name)}:
        prices = Prices.objects.update_or_create(pk=prices.pk, defaults=changes)[0]
        for tenant_id in Tenant.objects.order_by("pk").values_list("pk", flat=True):
            audit.record(tenant_id, "prices.changed", **changes)
    return prices
