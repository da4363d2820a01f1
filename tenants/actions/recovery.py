"""What the operator can do to accounts from the command line. Each tenant concerned finds it in its log."""

from uuid import UUID

from django.db import transaction

from tenants import audit
from tenants.actions.accounts import end_sign_ins, record_everywhere
from tenants.errors import Conflict, NotFound
from tenants.identity import authenticators
from tenants.models import SignInRules, Tenant, User, normal_email


def find_account(email: str, tenant_id: UUID | None = None) -> User:
    users = User.objects.filter(email=normal_email(email))
    found = list(users.filter(memberships__tenant_id=tenant_id) if tenant_id else users)
    if not found:
        raise NotFound("No such user or tenant.")
    if len(found) > 1:
        choices = "".join(f"\n  {describe(user)}" for user in found)
        raise Conflict(f"Several accounts have this address. Choose one with --tenant ID:{choices}")
    return found[0]


def describe(user: User) -> str:
    tenants = [
        f"{member.tenant} ({member.tenant_id})" for member in user.memberships.select_related("tenant")
    ]
    return f"{user} in {', '.join(tenants) or 'no tenant'}"


@transaction.atomic
def set_operator(user: User, is_operator: bool) -> None:
    if User.objects.filter(pk=user.pk).exclude(is_operator=is_operator).update(is_operator=is_operator):
        record_everywhere(user, "user.operator_added" if is_operator else "user.operator_removed")


@transaction.atomic
def reset_two_step(user: User) -> None:
    authenticators.remove_all(user)
    end_sign_ins(user)
    record_everywhere(user, "user.two_step_reset")


@transaction.atomic
def lift_rules(tenant_id: UUID) -> None:
    if (tenant := Tenant.objects.filter(pk=tenant_id).first()) is None:
        raise NotFound("No such tenant.")
    rules = SignInRules.of(tenant)
    before = {"require_mfa": rules.require_mfa, "require_sso": rules.require_sso}
    SignInRules.objects.filter(tenant=tenant).delete()
    audit.record(tenant, "sign_in_rules.lifted", tenant, before=before)
