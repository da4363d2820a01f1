"""How large each snapshot's change is. It is counted after the fact, so that no save waits for it."""

import logging
import random
import time
from itertools import islice
from typing import Any
from uuid import UUID

from django.db import InterfaceError, OperationalError, transaction
from django.db.models import QuerySet, Window
from django.db.models.functions import RowNumber

from sandboxes import lifecycle, vaults
from snapshots.buckets import Tally
from snapshots.comparing.folding import in_a_cache
from snapshots.models import Snapshot
from space_runtime import store
from space_runtime.store import Files
from tenants import keys
from tenants.coordination import scope, turns
from tenants.models import Tenant
from tenants.prepared import prepared

log = logging.getLogger(__name__)

MAX_FILES = 10_000
# Lines are counted for this long, and files for as long again.
_SECONDS = 1
_EACH_TURN = 3
_BATCH = 30


def size_of_change(old: Files, new: Files) -> dict[str, Any]:
    """With `partial`, the figures are the least that it can be. `only_caches` is about the lines."""
    files = added = removed = 0
    partial, lines_until, only_caches = False, None, True
    with vaults.reading():
        for change in islice(store.changes(old, new), MAX_FILES):
            # The first change comes only after the search for renames.
            lines_until = lines_until or time.monotonic() + _SECONDS
            files += 1
            if time.monotonic() < lines_until:
                lines = store.diff(change)
                added, removed = added + lines.added, removed + lines.removed
                only_caches = only_caches and (not (lines.added or lines.removed) or in_a_cache(change.path))
            else:
                partial = True
                if time.monotonic() > lines_until + _SECONDS:
                    break
    size = {"files": files, "added": added, "removed": removed, "partial": partial or files == MAX_FILES}
    return (
        size | {"only_caches": True} if only_caches and (added or removed) and not size["partial"] else size
    )


@prepared
def tenants_waiting() -> QuerySet[Tenant]:
    return Tenant.objects.filter(
        pk__in=Snapshot.objects.filter(changed__isnull=True).values("session__tenant")
    )


def count_changes() -> None:
    """Tenants take turns, and workers share them."""
    busy = True
    while busy and not lifecycle.shutting_down.is_set():
        tenants, busy = tenants_waiting(), False
        if tenants and not vaults.store_is_up():
            return  # Or they would all be marked as beyond counting.
        random.shuffle(tenants)
        for tenant in filter(keys.usable, tenants):
            with turns.turn(f"counting {tenant.pk}", 0) as taken:
                busy |= taken and _count_some(tenant)


def _count_some(tenant: Tenant) -> bool:
    """Sessions take turns, so that none holds up the rest. Each begins with its newest, which is watched."""
    uncounted = Snapshot.objects.filter(changed__isnull=True, session__tenant=tenant)
    place = Window(RowNumber(), partition_by="session", order_by="-created_at")
    in_turn = uncounted.annotate(place=place).filter(place__lte=_EACH_TURN).order_by("place")
    batch = list(in_turn.select_related("session")[:_BATCH])
    parents = Snapshot.objects.filter(pk__in=[snapshot.parent for snapshot in batch])
    trees: dict[UUID | None, str] = dict(parents.values_list("pk", "tree"))
    for snapshot in batch:
        snapshot.session.tenant = tenant
        _count(snapshot, trees.get(snapshot.parent, snapshot.session.first_tree))
    return bool(batch)


def _count(snapshot: Snapshot, earlier_tree: str | None) -> None:
    session = snapshot.session
    try:
        snapshot.changed = size_of_change(
            vaults.files(session, earlier_tree), vaults.files(session, snapshot.tree)
        )
    except (OperationalError, InterfaceError):
        raise
    except Exception as error:
        if not keys.usable(session.tenant):
            return  # It is counted when the key is back.
        log.warning("The changes of snapshot %s could not be counted: %r", snapshot.pk, error)
        snapshot.changed = {"files": 0, "added": 0, "removed": 0, "partial": True}
    as_read = Snapshot.objects.filter(pk=snapshot.pk, parent=snapshot.parent, changed__isnull=True)
    with scope.within(session.tenant_id), transaction.atomic():
        if as_read.update(changed=snapshot.changed):
            tally = Tally(session)
            tally.changed(snapshot)
            tally.save()
