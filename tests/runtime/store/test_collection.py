import contextlib
import itertools
import os
import random
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from space_runtime.store import CorruptData, MissingData, collector, records
from space_runtime.store.blobs import FolderBlobs
from space_runtime.store.packs import PACK_BYTES

LIVE, DEAD = (random.Random(seed).randbytes(200_000) for seed in (1, 2))


@pytest.fixture
def pass_time(monkeypatch):
    real, skipped = time.time, [0]
    monkeypatch.setattr(time, "time", lambda: real() + skipped[0])

    def skip(seconds):
        skipped[0] += seconds

    return skip


@pytest.fixture
def mixed(vault):
    """The addresses of two files that share a pack."""
    with vault.writer() as writer:
        addresses = writer.put_bytes(LIVE), writer.put_bytes(DEAD)
        writer.commit()
    return addresses


def size(blobs):
    return sum(map(len, blobs().values()))


def test_dead_data_is_freed_after_the_grace_period_and_not_before(vault, reopen, mixed, blobs, pass_time):
    live, dead = mixed
    pass_time(61)
    assert vault.collect(lambda: [live]).condemned_bytes > 400_000
    pass_time(800)
    assert vault.collect(lambda: [live]).deleted_bytes == 0
    assert reopen().read_bytes(dead) == DEAD
    pass_time(101)
    result = vault.collect(lambda: [live])
    assert (result.condemned_bytes, result.copied_bytes) == (0, 0)
    assert size(blobs) < 205_000
    assert reopen().read_bytes(live) == LIVE
    with pytest.raises(MissingData):
        reopen().read_bytes(dead)


def test_what_is_recorded_during_the_grace_period_survives(vault, reopen, mixed, pass_time):
    pass_time(61)
    assert vault.collect(list).condemned_bytes
    pass_time(901)
    assert vault.collect(lambda: mixed[:1]).deleted_bytes
    assert reopen().read_bytes(mixed[0]) == LIVE


def test_a_reader_in_flight_follows_repacked_data(vault, reopen, mixed):
    stream = reopen().stream(mixed[0])
    first = next(stream)
    assert vault.collect(lambda: mixed[:1], grace=0).deleted_bytes
    assert first + b"".join(stream) == LIVE


@pytest.mark.parametrize("condemned", ["before the writer began", "before its commit"])
def test_a_commit_never_leans_on_a_condemned_pack(condemned, vault, reopen, mixed, pass_time):
    pass_time(61)
    if condemned == "before the writer began":
        reopen().collect(list)
    with vault.writer() as writer:
        address = writer.put_bytes(DEAD)
        reopen().collect(list)
        pass_time(899)
        writer.commit()
    pass_time(2)
    assert reopen().collect(list).deleted_bytes
    assert reopen().read_bytes(address) == DEAD


def test_a_commit_fails_if_what_it_reused_is_gone(vault, reopen, mixed):
    with vault.writer() as writer:
        writer.put_bytes(DEAD)
        reopen().collect(list, grace=0)
        with pytest.raises(MissingData):
            writer.commit()


def test_a_lease_protects_a_long_writer_until_it_lapses(vault, reopen, mixed, pass_time):
    large = os.urandom(PACK_BYTES + 100_000)
    with vault.writer() as writer:
        addresses = writer.put_bytes(DEAD), writer.put_bytes(large)
        assert reopen().collect(list, grace=0).deleted_bytes == 0
        writer.commit()
    assert [reopen().read_bytes(address) for address in addresses] == [DEAD, large]

    crashed = vault.writer()
    crashed.put_bytes(os.urandom(PACK_BYTES + 100_000))
    assert reopen().collect(list, grace=0).condemned_bytes
    pass_time(records.LEASE_SECONDS + 1)
    assert reopen().collect(list, grace=0).condemned_bytes == 0
    assert vault._records.blobs.names(vault._records.packs) == []


@pytest.mark.parametrize("step", range(7))
def test_a_crash_at_any_step_loses_nothing_and_the_next_run_finishes(
    step, vault, reopen, mixed, blobs, monkeypatch
):
    steps = itertools.count()

    def crashing(real):
        def call(*arguments, **options):
            if next(steps) == step:
                raise KeyboardInterrupt
            return real(*arguments, **options)

        return call

    with monkeypatch.context() as patched, contextlib.suppress(KeyboardInterrupt):
        for name in ("put", "delete"):
            patched.setattr(FolderBlobs, name, crashing(getattr(FolderBlobs, name)))
        vault.collect(lambda: mixed[:1], grace=0)
        assert next(steps) <= 6
    assert reopen().read_bytes(mixed[0]) == LIVE
    reopen().collect(lambda: mixed[:1], grace=0)
    assert reopen().read_bytes(mixed[0]) == LIVE
    assert size(blobs) < 205_000


def test_nothing_is_deleted_while_something_live_is_missing(vault, mixed, blobs):
    before = blobs()
    with pytest.raises(CorruptData):
        vault.collect(lambda: ["0" * 64], grace=0)
    assert blobs() == before


def test_the_only_good_copy_is_never_deleted(vault, reopen, mixed, blobs, pass_time):
    before = blobs()
    pass_time(61)
    vault.collect(lambda: mixed[:1])
    (copy,) = (path for path in blobs().keys() - before.keys() if path.parent.name == "packs")
    copy.write_bytes(copy.read_bytes()[:100_000] + bytes(9) + copy.read_bytes()[100_009:])
    pass_time(901)
    assert reopen().collect(lambda: mixed[:1]).deleted_bytes
    assert reopen().read_bytes(mixed[0]) == LIVE


def test_many_small_packs_are_merged(vault, reopen, put):
    addresses = [put(b"%d" % number) for number in range(collector._SMALL_PACKS_WORTH_MERGING)]
    vault.collect(lambda: addresses, grace=0)
    assert len(vault._records.blobs.names(vault._records.packs)) == 1
    assert [int(reopen().read_bytes(address)) for address in addresses] == list(range(len(addresses)))


def test_writers_readers_and_a_collector_work_at_once(reopen, put):
    samples = [random.Random(number).randbytes(60_000) for number in range(6)]
    recorded, recording, done = {0: put(b"first")}, threading.Lock(), threading.Event()

    def live_roots():
        with recording:
            return list(recorded.values())

    def write(slot):
        rng, vault = random.Random(slot), reopen()
        for _ in range(40):
            data = b"".join(rng.sample(samples, 2))
            # With no grace, only a lease keeps data between its commit and its record.
            with vault.writer() as writer:
                writer._renew_lease(now=True)
                vault._index.refresh(vault._records)
                address = writer.put_bytes(data)
                writer.commit()
                with recording:
                    recorded[slot] = address
            assert reopen().read_bytes(address) == data

    def collect():
        vault, freed = reopen(), 0
        while not done.is_set():
            freed += vault.collect(live_roots, grace=0).deleted_bytes
        return freed

    with ThreadPoolExecutor(3) as pool:
        collecting = pool.submit(collect)
        try:
            list(pool.map(write, (1, 2)))
        finally:
            done.set()
        assert collecting.result() > 0


def test_on_a_full_disk_dead_packs_go_and_nothing_is_copied(vault, mixed, put, blobs, monkeypatch):
    live, _ = mixed
    put(random.Random(3).randbytes(300_000))
    before = size(blobs)
    monkeypatch.setattr(FolderBlobs, "free_bytes", lambda self: 10_000)
    result = vault.collect(lambda: [live], grace=0)
    assert result.copied_bytes == 0
    assert before - size(blobs) > 290_000
    assert vault.read_bytes(live) == LIVE
