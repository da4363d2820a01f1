"""Measures what tenants store. Near a quota or a full disk it warns, and thins out rolling memory."""

import heapq
import logging
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from itertools import islice
from uuid import UUID

from django.db import transaction
from django.db.models import Q
from django.utils import timezone

from sandboxes import events, vaults
from sandboxes.models import EventKind, Session, State
from sandboxes.storage import Room
from snapshots.actions.collection import GRACE, want_collection
from snapshots.actions.retention import BATCH, dispensable, quietly
from snapshots.buckets import hour_of
from snapshots.models import Snapshot, Trigger, Usage
from tenants import keys
from tenants.coordination import scope
from tenants.models import StorageMeter, Tenant

log = logging.getLogger(__name__)

THINNED = "Its memory was dropped to make room."
# Thinned data is freed by the second collection after it. Thinning again before that would overshoot.
_BETWEEN_THINNINGS = 3 * GRACE


def check_room() -> None:
    """Only a vault that is being written or collected, or was never measured, is measured."""
    changing = Tenant.objects.filter(
        Q(collection__isnull=False) | Q(stored_bytes=0, sessions__one_off=False)
    ).values_list("pk", flat=True)
    to_measure = set(changing)
    for tenant in filter(keys.usable, Tenant.objects.all()):
        try:
            if tenant.pk in to_measure:
                measure(tenant)
            _warn(tenant, Room.of(tenant).warning)
        except Exception as error:  # Whatever is in one tenant's vault, the others' turn comes.
            log.error("The storage of tenant %s could not be measured: %r", tenant.pk, error)


def measure(tenant: Tenant) -> None:
    vault = vaults.tenant_vault(tenant)
    shared, apart = vault.stored_bytes(), tenant.sessions.filter(one_off=True).exclude(manifest=None)
    stored = shared + sum(vaults.session_vault(session).stored_bytes() for session in apart)
    if not stored and not tenant.stored_bytes:
        return
    leaving = max(0, shared - vault.stored_bytes(condemned=False))
    with scope.within(tenant.pk), transaction.atomic():
        Tenant.objects.filter(pk=tenant.pk).update(stored_bytes=stored)
        StorageMeter.objects.update_or_create(tenant=tenant, defaults={"leaving_bytes": leaving})
        Usage.objects.update_or_create(
            tenant=tenant, hour=hour_of(timezone.now()), defaults={"stored_bytes": stored}
        )
    tenant.stored_bytes = stored


def _warn(tenant: Tenant, warning: str | None) -> None:
    if warning == tenant.storage_warning:
        return
    with scope.within(tenant.pk), transaction.atomic():
        Tenant.objects.filter(pk=tenant.pk).update(storage_warning=warning)
        for session in tenant.sessions.exclude(state=State.PAUSED) if warning else ():
            events.record_state(session, EventKind.STORAGE, str(warning))


def thin_due() -> None:
    rested = Q(thinned_at=None) | Q(thinned_at__lte=timezone.now() - _BETWEEN_THINNINGS)
    for tenant in filter(keys.usable, Tenant.objects.exclude(storage_warning=None).filter(rested)):
        try:
            if thin(tenant, _share(tenant)):
                Tenant.objects.filter(pk=tenant.pk).update(thinned_at=timezone.now())
        except Exception as error:  # Whatever is in one tenant's vault, the others' turn comes.
            log.error("The snapshots of tenant %s could not be thinned: %r", tenant.pk, error)


def _share(tenant: Tenant) -> int:
    """What its own quota asks, or its part of what the disk lacks, by how much of the store is its.

    What already waits to be deleted counts towards that.
    """
    room = Room.of(tenant)
    everyone = sum(Tenant.objects.values_list("stored_bytes", flat=True))
    vault = vaults.tenant_vault(tenant)
    leaving = vault.stored_bytes() - vault.stored_bytes(condemned=False)
    return max(room.quota_excess, room.disk_excess * tenant.stored_bytes // max(everyone, 1)) - leaving


def thin(tenant: Tenant, wanted_bytes: int) -> int:
    """Drops memory until what those snapshots once added makes `wanted_bytes`. Returns how many it was."""
    rolling = dispensable(tenant).filter(trigger=Trigger.ROLLING, has_memory=True)
    sizes = dict(rolling.values_list("pk", "stored_bytes"))
    chosen: defaultdict[UUID, list[UUID]] = defaultdict(list)
    for session_id, snapshot_id in _least_missed(tenant, set(sizes)):
        if wanted_bytes <= 0:
            break
        chosen[session_id].append(snapshot_id)
        wanted_bytes -= sizes[snapshot_id]
    count = 0
    for session in Session.objects.filter(pk__in=chosen).select_related("tenant"):
        ids = iter(chosen[session.pk])
        while batch := list(islice(ids, BATCH)):
            count += _drop_memory(session, batch)
    return count


def _least_missed(tenant: Tenant, eligible: set[UUID]) -> Iterator[tuple[UUID, UUID]]:
    """Oldest and densest first: by the gap that each would leave, against its age. No session's newest."""
    with_memory = Snapshot.objects.filter(session__tenant=tenant, has_memory=True).order_by(
        "session", "created_at"
    )
    rows = list(with_memory.values_list("session", "pk", "created_at"))
    before, after = list(range(-1, len(rows) - 1)), list(range(1, len(rows) + 1))
    now = timezone.now()

    def loss(index: int) -> float:
        session, _, at = rows[index]
        earlier = rows[before[index]][2] if before[index] >= 0 and rows[before[index]][0] == session else None
        later = rows[after[index]][2]
        gap = later - earlier if earlier else 2 * (later - at)
        return gap.total_seconds() / max((now - at).total_seconds(), 1)

    inner = (index for index in range(len(rows) - 1) if rows[index + 1][0] == rows[index][0])
    queue = sorted((loss(index), index) for index in inner if rows[index][1] in eligible)
    while queue:
        queued, index = heapq.heappop(queue)
        if (current := loss(index)) > queued:  # A neighbour has gone since.
            heapq.heappush(queue, (current, index))
            continue
        before[after[index]] = before[index]
        if before[index] >= 0:
            after[before[index]] = after[index]
        yield rows[index][:2]


def _drop_memory(session: Session, ids: list[UUID]) -> int:
    vault = vaults.session_vault(session)
    rows = dispensable(session.tenant).filter(session=session, pk__in=ids, has_memory=True)
    with vault.writer() as writer:
        lighter = {
            pk: writer.put_manifest(replace(vault.read_manifest(manifest), memory=None))
            for pk, manifest in rows.values_list("pk", "manifest")
        }
        writer.commit()
    with quietly(session) as taken:
        # Read again: one may have been named, forked or rewound to meanwhile.
        still = list(rows.filter(pk__in=lighter)) if taken else []
        for row in still:
            row.manifest, row.has_memory, row.memory_error = lighter[row.pk], False, THINNED
        Snapshot.objects.bulk_update(still, ["manifest", "has_memory", "memory_error"])
        events.note_change(session)
        want_collection(session)
    return len(still)
