"""Whether a tenant has room for another sandbox.

Use is never kept in a counter. It is read from the sessions' rows, under the tenant's lock and in the
transaction that changes them, so it is exact, and a row that is paused or gone has freed its share.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any
from uuid import UUID

from django.db import transaction

from sandboxes.models import AWAKE, Session, State
from tenants import budgets
from tenants.models import Tenant
from tenants.quotas import (
    CPUS,
    MEMORY,
    SESSIONS,
    STORAGE,
    Kind,
    QuotaExceeded,
    counted_bytes,
    limit_of,
    locked,
    plain,
)

RETRY_SECONDS = 10
_MIB = 2**20

REFUSALS = (QuotaExceeded, budgets.BudgetSpent)


@dataclass
class Use:
    sessions: int = 0
    memory_mb: float = 0
    cpus: float = 0
    # The part of that memory which paused sessions keep, frozen on their node.
    held_mb: float = 0


def use_of(tenant_id: UUID) -> Use:
    use = Use()
    with_sandbox = Session.objects.filter(AWAKE, tenant_id=tenant_id)
    for state, limits in with_sandbox.values_list("state", "limits"):
        use.memory_mb += limits["memory_mb"]
        if state == State.PAUSED:
            use.held_mb += limits["memory_mb"]
        else:
            use.sessions += 1
            use.cpus += limits["cpus"]
    return use


def stored_mb(tenant: Tenant) -> float:
    """Without a session or a template, all that is left is on its way out."""
    return counted_bytes(tenant) / _MIB if tenant.sessions.exists() or tenant.templates.exists() else 0


@transaction.atomic
def admit_new(like: Session, count: int = 1) -> None:
    """For sessions with its limits. The answer holds until the caller's transaction ends."""
    if tenant := locked(like.tenant_id):
        budgets.refuse_if_spent(tenant.pk)
        check_storage(tenant)
        limits = like.limits
        _check_room(
            tenant, {SESSIONS: count, MEMORY: count * limits["memory_mb"], CPUS: count * limits["cpus"]}
        )


def admit_waking(session: Session) -> None:
    """In the transaction that wakes it. Full storage doesn't stand in the way of existing work."""
    if tenant := locked(session.tenant_id):
        budgets.refuse_if_spent(tenant.pk)
        memory_mb = 0 if session.held else session.limits["memory_mb"]
        _check_room(tenant, {SESSIONS: 1, MEMORY: memory_mb, CPUS: session.limits["cpus"]})


def admit_snapshot(session: Session) -> None:
    check_storage(session.tenant)


def admit_limits(session: Session, limits: Mapping[str, Any]) -> None:
    """A session that was given more than a whole quota could never wake again."""
    for kind in (MEMORY, CPUS):
        wanted, limit = limits[kind.name], limit_of(session.tenant, kind)
        if limit and wanted > max(limit, session.limits[kind.name]):
            raise _too_large(kind, limit, getattr(use_of(session.tenant_id), kind.name), wanted)


def _check_room(tenant: Tenant, wanted: Mapping[Kind, float]) -> None:
    limits = {kind: limit for kind in wanted if wanted[kind] and (limit := limit_of(tenant, kind))}
    if not limits:
        return
    use = use_of(tenant.pk)
    for kind, limit in limits.items():
        if plain(wanted[kind]) > limit:
            raise _too_large(kind, limit, getattr(use, kind.name), wanted[kind])
    for kind, limit in limits.items():
        if plain((used := getattr(use, kind.name)) + wanted[kind]) > limit:
            advice = f"This needs {kind.words(wanted[kind])} more. Pause or delete a session."
            if kind == MEMORY and use.held_mb:
                advice += f" Held sessions keep {kind.words(use.held_mb)} of it until they are deleted."
            raise QuotaExceeded(kind, limit, used, advice, RETRY_SECONDS)


def _too_large(kind: Kind, limit: float, used: float, wanted: float) -> QuotaExceeded:
    remedy = "Ask for fewer" if kind == SESSIONS else f"Lower limits.{kind.name}"
    advice = f"This needs {kind.words(wanted)}, more than all of it. {remedy}, or ask the operator."
    return QuotaExceeded(kind, limit, used, advice, None)


def check_storage(tenant: Tenant, adding_mb: float = 0) -> None:
    if (limit := limit_of(tenant, STORAGE)) and (used := stored_mb(tenant) + adding_mb) >= limit:
        advice = "Delete sessions or snapshots. Existing sessions still run, pause and resume."
        raise QuotaExceeded(STORAGE, limit, round(used, 1), advice, None)
