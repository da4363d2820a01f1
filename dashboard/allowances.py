"""Each quota and the budget, beside how much of it is in use."""

from dataclasses import dataclass
from datetime import date

from sandboxes import admission
from tenants import budgets, quotas, request_rate
from tenants.models import Budget, Tenant
from tenants.quotas import Kind


@dataclass(frozen=True)
class Gauge:
    kind: Kind
    limit: float | None
    used: float
    # As the operator set it for this tenant, or None if it follows the server's default.
    own: float | None

    @property
    def full(self) -> bool:
        return self.limit is not None and self.used >= self.limit


def gauges(tenant: Tenant) -> dict[str, Gauge]:
    use = admission.use_of(tenant.pk)
    used = {
        quotas.SESSIONS: use.sessions,
        quotas.MEMORY: use.memory_mb,
        quotas.CPUS: use.cpus,
        quotas.STORAGE: admission.stored_mb(tenant),
        quotas.REQUESTS: request_rate.counter.used(tenant.pk),
    }
    return {
        kind.name: Gauge(
            kind, quotas.limit_of(tenant, kind), quotas.plain(amount), quotas.own_value(tenant, kind)
        )
        for kind, amount in used.items()
    }


@dataclass(frozen=True)
class Balance:
    credits: float
    period: str
    spent: float
    state: str
    counts_from: date
    renews_on: date | None


def balance(tenant: Tenant) -> Balance | None:
    if (budget := Budget.objects.filter(tenant=tenant).first()) is None:
        return None
    spent = budgets.spent(budget)
    dates = budgets.counts_from(budget), budgets.renews_on(budget)
    return Balance(budget.credits, budget.period, round(spent, 9), budgets.state_at(budget, spent), *dates)
