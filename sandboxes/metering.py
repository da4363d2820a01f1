"""Sandbox time and egress, put down to the key that made the session and to its labels."""

from datetime import datetime, timedelta
from typing import Any

from django.db import transaction
from django.utils import timezone

from sandboxes import events, links
from sandboxes.models import EventKind, Meter, Session, State
from tenants import budgets
from tenants.models import Budget, BudgetState, Member
from tenants.quotas import locked
from tenants.usage import Account, charge, seconds_by_day

TICK_SECONDS = 5
# A longer gap between two readings means that the portal was down, and nobody pays for that.
MAX_GAP = timedelta(seconds=60)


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
    meter = Meter.objects.filter(pk=session.pk).first() or Meter()
    labels = session.labels if meter.labels is None else meter.labels
    return Account(session.tenant_id, meter.key_id, meter.key_name, labels)


@transaction.atomic
def read_meter(session: Session, **_: Any) -> None:
    """Charges the time that it has run since the last reading. Call it before its state or labels change.

    The cursor moves in the same transaction as the charge, so no crash or second reader counts twice.
    """
    locked(session.tenant_id)
    row = Session.objects.filter(pk=session.pk, state=State.RUNNING).first()
    if row is None:
        return
    meter, now = Meter.objects.get_or_create(session=row)[0], timezone.now()
    since = max(row.state_changed_at, meter.counted_until or row.state_changed_at)
    if since >= now:
        return
    Meter.objects.filter(pk=meter.pk).update(counted_until=now)
    if now - since <= MAX_GAP and links.find(row.node_id):
        _charge_time(row, since, now)


def _charge_time(session: Session, since: datetime, until: datetime) -> None:
    for day, seconds in seconds_by_day(since, until):
        charge(
            account_of(session),
            day,
            sandbox_seconds=seconds,
            cpu_seconds=seconds * session.limits["cpus"],
            memory_gib_seconds=seconds * session.limits["memory_mb"] / 1024,
        )


def read_all() -> None:
    running = Session.objects.filter(state=State.RUNNING)
    for tenant_id in set(running.values_list("tenant_id", flat=True)):
        with transaction.atomic():  # One write to the disk for all of a tenant's sessions.
            for session in running.filter(tenant_id=tenant_id).only("tenant_id"):
                read_meter(session)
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
