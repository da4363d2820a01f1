"""Removes what is left of deleted tenants. Every step can be cut short and done again."""

import logging

from django.db.models import QuerySet

from sandboxes import links, orders, vaults
from sandboxes.actions.sessions import delete_session
from sandboxes.fleet import leases
from sandboxes.models import AWAKE, Session
from space_runtime.wire import WireError
from tenants.actions.deletion import erase_rows
from tenants.coordination import scope, turns
from tenants.models import Tenant
from tenants.prepared import prepared

log = logging.getLogger(__name__)

# The node goes on with a release that takes longer, and the next try finds it done.
_RELEASE_SECONDS = 15
_BATCH = 500


@prepared
def deleted_tenants() -> QuerySet[Tenant]:
    return Tenant.objects.exclude(deleted_at=None)


@turns.one_at_a_time
def remove_deleted() -> None:
    for tenant in deleted_tenants():
        try:
            with scope.within(tenant.pk):
                _remove(tenant)
        except WireError:
            continue  # Its node is away, and may still hold its files.
        except Exception:
            log.exception("Deleted tenant %s could not be removed yet.", tenant.pk)


def _remove(tenant: Tenant) -> None:
    sessions = Session.objects.filter(tenant=tenant)
    lost = set(leases.lapsed().values_list("pk", flat=True))
    # Sandboxes stop first. Orders run one at a time, so after this none is still writing to the store.
    for session in sessions.filter(AWAKE):
        if session.node_id in lost:
            continue  # It is frozen, and is removed as unknown if the node comes back.
        if not links.find(session.node_id):
            raise links.node_away()
        orders.release(session.node_id, session.pk, session.epoch, _RELEASE_SECONDS)
    while batch := list(sessions[:_BATCH]):
        for session in batch:
            delete_session(session)
    vaults.destroy_tenant_vault(tenant.pk)
    erase_rows(tenant)
