"""What a minute adds to the store, with automatic snapshots as they come. Size: the heap."""

import time
from collections.abc import Iterator

from benchmarks.speed.bench import Bench
from benchmarks.speed.figures import Figure
from benchmarks.speed.product import Session
from tests.support import eventually

HEAP_MB = 200
MIB = 2**20
# A minute's rolling snapshot may come two seconds early.
WORK_SECONDS = 56
# By then the making of the heap is saved, and the collector has been through what that left.
IDLE_FROM_SECONDS = 120
LIGHT_WORK = "notes.append(str(len(notes)) * 100); print(notes[-1], file=open('notes.txt', 'a'), flush=True)"


def _with_heap(bench: Bench, tenant: str, heap_mb: int) -> Session:
    """In a tenant of its own, whose storage is then this session's."""
    session = Session.create(
        bench.product.portal.new_tenant(tenant), limits={"memory_mb": 2048 + 2 * heap_mb}
    )
    session.cell(f"import os; heap = [os.urandom(1000) for _ in range({heap_mb} * 1000)]; notes = []")
    return session


def _stored(bench: Bench, session: Session) -> int:
    """From the disk, since the tenant's own figure may count a new snapshot twice for some seconds."""
    tenant = session.api.get("/tenant").raise_for_status().json()["id"]
    (packs,) = bench.product.portal.data_dir.glob(f"store/*/tenant-{tenant}/packs")
    return sum(pack.stat().st_size for pack in packs.glob("[!.]*"))


def stored(bench: Bench) -> Iterator[Figure]:
    heap_mb = bench.size(HEAP_MB)
    idle, working = sessions = [_with_heap(bench, name, heap_mb) for name in ("Idle", "Working")]
    for session in sessions:
        since = session.snapshot()["created_at"]
    before, began = _stored(bench, working), time.monotonic()
    while time.monotonic() - began < WORK_SECONDS:
        working.cell(LIGHT_WORK)
        time.sleep(2)
    rolling = {"trigger": "rolling", "memory": "true", "from": since}
    eventually(lambda: time.sleep(1) or working.get("/snapshots", **rolling)["results"], 600)
    added = _stored(bench, working) - before
    work = f"Stored for a minute of light work, {heap_mb:,} MB heap"
    yield Figure(work, f"{added / MIB:.2f} MiB", target="2 MiB", met=0 < added <= 2 * MIB)
    time.sleep(max(0, began + IDLE_FROM_SECONDS - time.monotonic()))
    before = _stored(bench, idle)
    time.sleep(60)
    added = _stored(bench, idle) - before
    yield Figure("Stored for an idle minute", f"{added:,} bytes", target="none", met=not added)
