"""What a tenant's new sessions get when their maker doesn't say."""

from dataclasses import dataclass
from typing import Any

from django.db import transaction

from sandboxes.limits import IDLE_SECONDS, default_limits
from tenants import audit
from tenants.models import Member, Tenant
from tenants.rights import Right


@dataclass(frozen=True)
class Defaults:
    limits: dict[str, float | None]
    idle_timeout: int | None


def defaults_of(tenant: Tenant) -> Defaults:
    own = tenant.session_defaults
    return Defaults(default_limits() | own.get("limits", {}), own.get("idle_timeout", IDLE_SECONDS))


@transaction.atomic
def set_defaults(member: Member, **chosen: Any) -> None:
    """Takes the fields of `SessionDefaultsSerializer`. What is left out goes back to the server's."""
    member.require(Right.MANAGE)
    member.tenant.session_defaults = chosen
    member.tenant.save(update_fields=["session_defaults"])
    audit.record(member.tenant, "session_defaults.changed", member.tenant, **chosen)
