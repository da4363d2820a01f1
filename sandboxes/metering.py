"""Sandbox time and egress, put down to the key that made the session and to its labels."""

from collections import defaultdict
from collections.abc import Hashable
from datetime import date, timedelta
from typing import Any
from uuid import UUID

from django.conf import settings
from django.db import transaction
from django.db.models import Q
from django.utils import timezone

from sandboxes import events, links
from sandboxes.models import AWAKE, EventKind, Meter, Session, State
from tenants import budgets
from tenants.coordination import scope
from tenants.models import Budget, BudgetState, Member
from tenants.quotas import locked
from tenants.usage import Account, charge, seconds_by_day

# A reading costs a transaction for each tenant on each portal.
TICK_SECONDS = 20 if settings.SPACE_FLEET else 5
# A longer gap between two readings means that the portal was down, and nobody pays for that.
MAX_GAP = timedelta(seconds=12 * TICK_SECONDS)


def open_meter(session: Session, member: Member | None, origin: Session | None, **_: Any) -> None:
    meter = Meter(session=session)
    if member and member.key:
        meter.key_id, meter.key_name = str(member.key.pk), member.key.name
    elif origin and not member:
        # A bisection's fork is put down to the session under test.
        account = account_of(origin)
        meter.key_id, meter.key_name, meter.labels = account.key_id, account.key_name, account.labels
    meter.save(force_insert=True)


def account_of(session: Session) -> Account:
    return _account(session, Meter.objects.filter(pk=session.pk).first() or Meter())


def _account(session: Session, meter: Meter) -> Account:
    labels = session.labels if meter.labels is None else meter.labels
    return Account(session.tenant_id, meter.key_id, meter.key_name, labels)


def read_meter(session: Session, **_: Any) -> None:
    """Charges the time that it has run since the last reading. Call it before its state or labels change."""
    _read_meters(session.tenant_id, Q(pk=session.pk))


@transaction.atomic
def _read_meters(tenant_id: UUID, which: Q) -> None:
    """The cursors move in the same transaction as the charges, so no crash or second reader counts twice."""
    locked(tenant_id)
    running = Session.objects.filter(AWAKE, which, tenant_id=tenant_id, state=State.RUNNING)
    sessions = list(running.only("tenant_id", "node_id", "labels", "limits", "state_changed_at"))
    meters, now = Meter.objects.in_bulk([session.pk for session in sessions]), timezone.now()
    accounts: dict[Hashable, Account] = {}
    owed: defaultdict[tuple[Hashable, date], defaultdict[str, float]] = defaultdict(
        lambda: defaultdict(float)
    )
    for session in sessions:
        meter = meters.get(session.pk) or Meter.objects.create(session=session)
        since = max(session.state_changed_at, meter.counted_until or session.state_changed_at)
        if now - since <= MAX_GAP and links.find(session.node_id):
            account = _account(session, meter)
            accounts[name := (account.key_id, account.labels_digest)] = account
            for day, seconds in seconds_by_day(since, now):
                owed[name, day]["sandbox_seconds"] += seconds
                owed[name, day]["cpu_seconds"] += seconds * session.limits["cpus"]
                owed[name, day]["memory_gib_seconds"] += seconds * session.limits["memory_mb"] / 1024
    if sessions:
        Meter.objects.filter(session__in=running).exclude(counted_until__gt=now).update(counted_until=now)
    for (whose, day), amounts in owed.items():
        charge(accounts[whose], day, **amounts)


def read_all(nodes: list[UUID] | None = None) -> None:
    """Of the sessions on these nodes, or on any."""
    which = Q() if nodes is None else Q(node__in=nodes)
    for tenant_id in set(
        Session.objects.filter(AWAKE, which, state=State.RUNNING).values_list("tenant_id", flat=True)
    ):
        with scope.within(tenant_id):
            _read_meters(tenant_id, which)
    budgets.review_all()


def count_egress(session: Session, bytes: int, **_: Any) -> None:
    if bytes > 0:
        with transaction.atomic():
            if locked(session.tenant_id):
                charge(account_of(session), timezone.now().date(), egress_bytes=bytes)


def warn_of_budget(budget: Budget, **_: Any) -> None:
    if budget.state == BudgetState.NEAR:
        message = "The tenant's credit budget is nearly spent. When it is, this session will be paused."
        for session in Session.objects.filter(tenant_id=budget.tenant_id).exclude(state=State.PAUSED):
            events.record(session, EventKind.LIMIT, message, limit="budget")


def budget_is_spent(session: Session) -> bool:
    budget: Budget | None = getattr(session.tenant, "budget", None)
    return budget is not None and budget.state == BudgetState.SPENT
