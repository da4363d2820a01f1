"""Writing down what was used. Whoever calls moves their own cursor in the same transaction."""

import hashlib
import json
from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import UTC, date, datetime, time, timedelta
from uuid import UUID

from django.db import transaction
from django.db.models import F

from tenants.models import Prices, UsageRecord

GIB = 2**30
AMOUNTS = ("sandbox_seconds", "cpu_seconds", "memory_gib_seconds", "storage_gib_days", "egress_bytes")


@dataclass(frozen=True)
class Account:
    """Whom something is put down to."""

    tenant_id: UUID
    key_id: str = ""
    key_name: str = ""
    labels: dict[str, str] = field(default_factory=dict)

    @property
    def labels_digest(self) -> str:
        return hashlib.sha256(json.dumps(self.labels, sort_keys=True).encode()).hexdigest()


def seconds_by_day(since: datetime, until: datetime) -> Iterator[tuple[date, float]]:
    while since < until:
        day = since.astimezone(UTC).date()
        end = min(until, datetime.combine(day + timedelta(days=1), time(), UTC))
        yield day, (end - since).total_seconds()
        since = end


@transaction.atomic
def charge(account: Account, day: date, **amounts: float) -> None:
    """Takes any of `AMOUNTS`. They are priced now, so a later change of prices leaves the past alone."""
    prices = Prices.current()
    each = {
        "sandbox_seconds": prices.sandbox_hour / 3600,
        "cpu_seconds": prices.cpu_hour / 3600,
        "memory_gib_seconds": prices.memory_gib_hour / 3600,
        "storage_gib_days": prices.storage_gib_day,
        "egress_bytes": prices.egress_gib / GIB,
    }
    amounts["credits"] = sum(each[name] * amount for name, amount in amounts.items())
    record, is_new = UsageRecord.objects.get_or_create(
        tenant_id=account.tenant_id,
        day=day,
        key_id=account.key_id,
        labels_digest=account.labels_digest,
        defaults={"key_name": account.key_name, "labels": account.labels, **amounts},
    )
    if not is_new:
        sums = {name: F(name) + amount for name, amount in amounts.items()}
        UsageRecord.objects.filter(pk=record.pk).update(**sums)
