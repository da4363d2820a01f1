"""Freeing the space that deleted sessions and snapshots took."""

import logging
import os
from contextlib import AbstractContextManager, nullcontext
from datetime import timedelta
from typing import Any
from uuid import UUID

from django.utils import timezone

from sandboxes import vaults
from sandboxes.models import EventKind, Session
from snapshots.models import Collection, CommandRecord, Recording, Snapshot
from space_runtime.store import GRACE_SECONDS
from tenants import keys
from tenants.coordination import scope
from tenants.models import Tenant

log = logging.getLogger(__name__)

# Data is condemned, and deleted this much later, so that a snapshot in flight keeps what it reuses.
GRACE = timedelta(seconds=max(1, float(os.environ.get("SPACE_STORE_GRACE") or GRACE_SECONDS)))
# The store leaves alone what was written this recently.
_SETTLING = min(GRACE, timedelta(minutes=1))


def want_collection(session: Session) -> None:
    # A one-off session's vault is destroyed whole. If it held anything, the tenant is still measured anew.
    if not session.one_off or session.manifest:
        want_collection_for(session.tenant_id)


def want_collection_for(tenant_id: UUID) -> None:
    now = timezone.now()
    job = Collection(tenant_id=tenant_id, wanted_at=now, due_at=now + _SETTLING)
    Collection.objects.bulk_create(
        [job], update_conflicts=True, unique_fields=["tenant"], update_fields=["wanted_at"]
    )


def collect_after_session(session: Session, **_: Any) -> None:
    want_collection(session)


def collect_after_failure(session: Session, kind: EventKind, **_: Any) -> None:
    """A save that failed may have left packs that nothing lists."""
    if kind == EventKind.FAILED:
        want_collection(session)


def live_roots(tenant: Tenant) -> list[str]:
    """One query, so that an address which moves from one row to another can't be missed."""
    sessions = Session.objects.filter(tenant=tenant, one_off=False)
    listed = Snapshot.objects.filter(session__in=sessions).values_list("manifest")
    rows = listed.union(
        sessions.values_list("manifest"),
        sessions.values_list("first_tree"),
        tenant.templates.values_list("manifest"),
        tenant.templates.values_list("material"),
        CommandRecord.objects.filter(session__in=sessions).values_list("output"),
        Recording.objects.filter(session__in=sessions).values_list("address"),
    )
    return [address for (address,) in rows if address]


def held_off() -> AbstractContextManager[None]:
    """Inside, nobody else collects, so the store keeps all that the database named on the way in."""
    store = vaults.store()
    return store.blobs.exclusive("vaults") if store.vault_names() else nullcontext()


def collect_due() -> list[Tenant]:
    """Returns those whose vaults it has been through."""
    due = Collection.objects.filter(due_at__lte=timezone.now()).select_related("tenant")
    return [job.tenant for job in due if keys.usable(job.tenant) and _collect(job)]


def _collect(job: Collection) -> bool:
    began = timezone.now()
    # Putting it off claims it, and is the retry if this attempt dies.
    if not Collection.objects.filter(pk=job.pk, due_at=job.due_at).update(due_at=began + GRACE):
        return False
    try:
        vault = vaults.tenant_vault(job.tenant)
        with held_off(), scope.within(job.pk):
            result = vault.collect(lambda: live_roots(job.tenant), grace=GRACE.total_seconds())
    except Exception as error:  # Whatever is in one tenant's vault, the others' turn comes.
        log.error("Space could not be freed for tenant %s: %r", job.pk, error)
        return False
    if result.condemned_bytes:
        Collection.objects.filter(pk=job.pk).update(due_at=timezone.now() + GRACE)
    else:
        Collection.objects.filter(pk=job.pk, wanted_at__lte=began - _SETTLING).delete()
    return True
