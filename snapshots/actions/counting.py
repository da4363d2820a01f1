"""How large each snapshot's change is. It is counted after the fact, so that no save waits for it."""

import logging
import time
from itertools import islice
from typing import Any

from django.db import transaction
from django.db.models import Window
from django.db.models.functions import RowNumber

from sandboxes import vaults
from snapshots.buckets import Tally
from snapshots.models import Snapshot
from space_runtime import store
from space_runtime.store import Files
from tenants import keys
from tenants.coordination import scope
from tenants.errors import SpaceError

log = logging.getLogger(__name__)

MAX_FILES = 10_000
# Lines are counted for this long, and files for as long again.
_SECONDS = 1
_EACH_TURN = 3


def size_of_change(old: Files, new: Files) -> dict[str, Any]:
    """With `partial`, the figures are the least that it can be."""
    files = added = removed = 0
    partial, lines_until = False, None
    with vaults.reading():
        for change in islice(store.changes(old, new), MAX_FILES):
            # The first change comes only after the search for renames.
            lines_until = lines_until or time.monotonic() + _SECONDS
            files += 1
            if time.monotonic() < lines_until:
                lines = store.diff(change)
                added, removed = added + lines.added, removed + lines.removed
            else:
                partial = True
                if time.monotonic() > lines_until + _SECONDS:
                    break
    return {"files": files, "added": added, "removed": removed, "partial": partial or files == MAX_FILES}


def count_changes() -> None:
    """Sessions take turns, so that none holds up the rest. Each begins with its newest, which is watched."""
    uncounted = Snapshot.objects.filter(changed__isnull=True).select_related("session__tenant")
    place = Window(RowNumber(), partition_by="session", order_by="-created_at")
    turns = uncounted.annotate(place=place).filter(place__lte=_EACH_TURN).order_by("place")
    while batch := [snapshot for snapshot in turns.all() if keys.usable(snapshot.session.tenant)]:
        parents = Snapshot.objects.filter(pk__in=[snapshot.parent for snapshot in batch])
        trees = dict(parents.values_list("pk", "tree"))
        for snapshot in batch:
            _count(snapshot, trees.get(snapshot.parent, snapshot.session.first_tree))  # type: ignore[arg-type]


def _count(snapshot: Snapshot, earlier_tree: str | None) -> None:
    session = snapshot.session
    try:
        snapshot.changed = size_of_change(
            vaults.files(session, earlier_tree), vaults.files(session, snapshot.tree)
        )
    except SpaceError as error:
        if not keys.usable(session.tenant):
            return  # It is counted when the key is back.
        log.warning("The changes of snapshot %s could not be counted: %s", snapshot.pk, error.message)
        snapshot.changed = {"files": 0, "added": 0, "removed": 0, "partial": True}
    as_read = Snapshot.objects.filter(pk=snapshot.pk, parent=snapshot.parent, changed__isnull=True)
    with scope.within(session.tenant_id), transaction.atomic():
        if as_read.update(changed=snapshot.changed):
            tally = Tally(session)
            tally.changed(snapshot)
            tally.save()
