"""Removes what is left of deleted tenants. Every step can be cut short and done again."""

import logging
import threading

from sandboxes import links, orders, vaults
from sandboxes.actions.sessions import delete_session
from sandboxes.models import Session, State
from space_runtime.wire import WireError
from tenants.actions.deletion import erase_rows
from tenants.models import Tenant

log = logging.getLogger(__name__)

_lock = threading.Lock()


def remove_deleted() -> None:
    if not _lock.acquire(blocking=False):
        return
    try:
        for tenant in Tenant.objects.exclude(deleted_at=None):
            try:
                _remove(tenant)
            except WireError:
                continue  # Its node is away, and may still hold its files.
            except Exception:
                log.exception("Deleted tenant %s could not be removed yet.", tenant.pk)
    finally:
        _lock.release()


def _remove(tenant: Tenant) -> None:
    sessions = list(Session.objects.filter(tenant=tenant))
    # Sandboxes stop first. Orders run one at a time, so after this none is still writing to the store.
    for session in sorted(sessions, key=lambda each: each.state == State.PAUSED and not each.held):
        if not links.find(session.node_id):
            raise links.node_away()
        orders.release(session.node_id, session.pk, session.epoch)
    for session in sessions:
        delete_session(session)
    vaults.destroy_tenant_vault(tenant.pk)
    erase_rows(tenant)
