"""The log and the requests are history too, and go when the tenant's history does."""

from datetime import datetime, timedelta

from django.db import transaction
from django.db.models import Exists, OuterRef
from django.utils import timezone

from network.models import AccessRequest, LogEntry
from sandboxes.events import note_change
from sandboxes.models import Session
from tenants.coordination import scope
from tenants.models import Tenant


def expire_due() -> None:
    for tenant in Tenant.objects.all():
        with scope.within(tenant.pk):
            expire(tenant, timezone.now() - timedelta(days=tenant.retention_days))


def expire(tenant: Tenant, cutoff: datetime) -> None:
    """A session's log is bounded, so each transaction is."""
    old = LogEntry.objects.filter(created_at__lt=cutoff)
    for session in Session.objects.filter(Exists(old.filter(session=OuterRef("pk"))), tenant=tenant):
        with transaction.atomic():
            old.filter(session=session).delete()
            note_change(session)
    requests = AccessRequest.objects.filter(session__tenant=tenant, created_at__lt=cutoff)
    requests = requests.exclude(decided_at__gte=cutoff)
    if requests.exists():  # Deleting nothing would still queue for the database's one writer.
        requests.delete()
