"""The credit budget, which a tenant's admins set and all of its keys share."""

from datetime import date, timedelta
from uuid import UUID

from django.db import transaction
from django.db.models import QuerySet, Sum
from django.dispatch import Signal
from django.utils import timezone

from tenants import audit
from tenants.coordination import scope
from tenants.errors import SpaceError
from tenants.models import Budget, BudgetPeriod, BudgetState, Member, UsageRecord
from tenants.prepared import prepared
from tenants.quotas import locked, plain
from tenants.rights import Right

NEAR = 0.8
MAX_CREDITS = 10**12

# Sent with `budget` inside the transaction that changes its state.
state_changed = Signal()


class BudgetSpent(SpaceError):
    status = 402
    code = "budget_spent"

    def __init__(self, budget: Budget, used: float) -> None:
        renewal = f", or wait until {day:%Y-%m-%d}" if (day := renews_on(budget)) else ""
        super().__init__(
            f"The tenant's `budget` is {_credits(budget.credits)} credits, with {_credits(used)} spent. "
            f"An admin can raise it{renewal}. Paused sessions can still be read."
        )
        self.details = {"quota": "budget", "limit": budget.credits, "used": round(used, 6)}


def _credits(value: float) -> str:
    return f"{plain(value):,}" if value >= 1 else f"{value:.6f}".rstrip("0").rstrip(".")


def counts_from(budget: Budget) -> date:
    return timezone.now().date().replace(day=1) if budget.period == BudgetPeriod.MONTH else budget.set_on


def renews_on(budget: Budget) -> date | None:
    if budget.period != BudgetPeriod.MONTH:
        return None
    return (counts_from(budget) + timedelta(days=31)).replace(day=1)


def spent(budget: Budget) -> float:
    records = UsageRecord.objects.filter(tenant_id=budget.tenant_id, day__gte=counts_from(budget))
    return float(records.aggregate(sum=Sum("credits"))["sum"] or 0)


def state_at(budget: Budget, used: float) -> BudgetState:
    if used >= budget.credits:
        return BudgetState.SPENT
    return BudgetState.NEAR if used >= NEAR * budget.credits else BudgetState.OK


@prepared
def _budget_of(tenant_id: UUID) -> QuerySet[Budget]:
    return Budget.objects.filter(tenant_id=tenant_id)


def refuse_if_spent(tenant_id: UUID) -> None:
    budget = _budget_of.first(tenant_id)
    if budget and (used := spent(budget)) >= budget.credits:
        raise BudgetSpent(budget, used)


@transaction.atomic
def set_budget(member: Member, credits: float, period: str = BudgetPeriod.MONTH) -> None:
    member.require(Right.MANAGE)
    locked(member.tenant_id)
    budget = Budget.objects.filter(tenant=member.tenant).first() or Budget(tenant_id=member.tenant_id)
    if budget.period != period:
        budget.set_on = timezone.now().date()
    budget.credits, budget.period = credits, period
    budget.save()
    audit.record(member.tenant, "budget.set", budget, credits=credits, period=period)
    _review(budget)


@transaction.atomic
def remove_budget(member: Member) -> None:
    member.require(Right.MANAGE)
    if budget := Budget.objects.filter(tenant=member.tenant).first():
        audit.record(member.tenant, "budget.removed", budget, credits=budget.credits)
        budget.delete()


def review_all() -> None:
    for seen in Budget.objects.all():
        if state_at(seen, spent(seen)) != seen.state:
            with scope.within(seen.tenant_id), transaction.atomic():
                locked(seen.tenant_id)
                if budget := Budget.objects.filter(pk=seen.pk).first():
                    _review(budget)


def _review(budget: Budget) -> None:
    used = spent(budget)
    if (state := state_at(budget, used)) == budget.state:
        return
    budget.state = state
    budget.save(update_fields=["state"])
    verb = {BudgetState.OK: "cleared", BudgetState.NEAR: "neared", BudgetState.SPENT: "spent"}[state]
    audit.record(budget.tenant_id, f"budget.{verb}", budget, credits=budget.credits, spent=round(used, 6))
    state_changed.send(Budget, budget=budget)
