"""Charges for what is stored. Sessions share data, so each pays by what its own snapshots added."""

from datetime import datetime
from uuid import UUID

from django.conf import settings
from django.db import transaction
from django.db.models import Sum
from django.utils import timezone

from sandboxes.models import Meter, Session
from tenants.coordination import scope
from tenants.models import StorageMeter, Tenant
from tenants.quotas import counted_bytes, locked
from tenants.usage import GIB, Account, charge, seconds_by_day

# A reading goes through all of a tenant's snapshots.
TICK_SECONDS = 1800 if settings.SPACE_FLEET else 60
_DAY_SECONDS = 86400


def read_all() -> None:
    for tenant_id in Tenant.objects.filter(stored_bytes__gt=0).values_list("pk", flat=True):
        with scope.within(tenant_id):
            _read(tenant_id, _shares(tenant_id))
    # A tenant that stores something again must not pay for the time in between.
    StorageMeter.objects.filter(tenant__stored_bytes=0).exclude(counted_until=None).update(counted_until=None)


def _shares(tenant_id: UUID) -> list[tuple[Account, float]]:
    """They add up to 1, unless there is no session, and so nothing left to pay for."""
    sessions = Session.objects.filter(tenant_id=tenant_id, throwaway=False)
    meters = Meter.objects.filter(session__tenant_id=tenant_id).values_list("pk", "key_id", "key_name")
    keys = {pk: (key_id, key_name) for pk, key_id, key_name in meters}
    accounts: dict[tuple[str, str], Account] = {}
    weights: dict[tuple[str, str], int] = {}
    for pk, labels, added in sessions.values_list("pk", "labels").annotate(Sum("snapshots__stored_bytes")):
        key_id, key_name = keys.get(pk, ("", ""))
        account = Account(tenant_id, key_id, key_name, labels)
        group = (key_id, account.labels_digest)
        accounts[group], weights[group] = account, weights.get(group, 0) + (added or 1)
    whole = sum(weights.values())
    return [(accounts[group], weight / whole) for group, weight in weights.items()]


@transaction.atomic
def _read(tenant_id: UUID, shares: list[tuple[Account, float]]) -> None:
    """Data stays stored while the portal is down, so that time counts too."""
    if (tenant := locked(tenant_id)) is None:
        return
    meter, now = StorageMeter.objects.get_or_create(tenant=tenant)[0], timezone.now()
    since: datetime = meter.counted_until or now
    StorageMeter.objects.filter(pk=meter.pk).update(counted_until=max(since, now))
    gib = counted_bytes(tenant) / GIB
    for day, seconds in seconds_by_day(since, now):
        for account, share in shares:
            charge(account, day, storage_gib_days=gib * share * seconds / _DAY_SECONDS)
