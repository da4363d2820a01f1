"""Expiry, thinning and storage pressure, from rows and a real store."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from uuid import uuid4

import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext

from sandboxes import storage
from sandboxes.models import State
from snapshots.actions import pressure, retention
from snapshots.actions.collection import live_roots
from snapshots.actions.history import output_of
from tenants.actions.operating import set_quotas
from tenants.coordination import turns
from tests.snapshots.filling import fill_history
from tests.snapshots.stored import Past, ago

MIB = 2**20


def _collect(past):
    past.vault.collect(lambda: live_roots(past.tenant), grace=0)
    return past.vault.stored_bytes()


def test_what_is_old_goes_and_frees_its_space_unless_it_is_needed(past):
    def old(days, trigger="rolling", **fields):
        return past.save(ago(days=days), trigger, memory_bytes=MIB, **fields)

    a, b, c = (str(uuid4()) for _ in range(3))
    gone = old(20)
    named, manual, origin = old(19, name="good"), old(18, "manual"), old(17)
    old(16, authors=[a]), old(15, "command", authors=[b]), old(14, "pause")
    heir, head = old(6, authors=[c]), old(5)
    fork = Past(past.member, parent=origin.pk, head=origin.pk, parent_session=past.session)
    first, paused = fork.save(ago(days=12), "fork"), fork.save(ago(days=11), "pause")
    for days in (10, 1):
        at, output = ago(days=days), past.put(b"%d days" % days)
        sample = {"at": at.timestamp(), "cpu": 1, "memory_mb": days}
        past.tell(commands=[past.command("make", at, at, output=output)], samples=[sample])
        past.show((at.timestamp(), "screen", b"%d days" % days))

    retention.expire_due()
    assert set(past.session.snapshots.all()) == {named, manual, origin, heir, head}
    assert set(fork.session.snapshots.all()) == {first, paused}
    heir.refresh_from_db()
    assert (heir.parent, heir.authors, heir.changed) == (origin.pk, [c, b, a], None)
    assert past.session.snapshots.get(pk=named.pk).parent is None and named.parent == gone.pk
    buckets = past.get("/timeline")["buckets"]
    assert [sum(each[name] or 0 for each in buckets) for name in ("snapshots", "commands", "memory_mb")] == [
        5,
        1,
        1,
    ]

    assert 5 * MIB < _collect(past) < 5.5 * MIB
    assert [output_of(record) for record in past.session.command_records.all()] == [b"1 days"]
    assert len(past.get("/recordings/events")["results"]) == 1


def test_a_batch_takes_no_query_for_each_row_and_the_buckets_stay_true(past, monkeypatch):
    def queries(count):
        fill_history(Past(past.member).session, count, until=ago(days=8))
        with CaptureQueriesContext(connection) as made:
            retention.expire_due()
        return len(made)

    # A few statements are skipped when they have no rows, or split at SQLite's bound on parameters.
    assert queries(50) <= queries(5) + 6
    monkeypatch.setattr(retention, "BATCH", 50)
    fill_history(past.session, 300, until=ago(days=7, minutes=-100))
    retention.expire_due()
    timeline = past.get("/timeline")
    for name in ("snapshots", "commands"):
        assert 98 <= len(timeline[name]) == sum(each[name] for each in timeline["buckets"]) <= 100


def test_a_session_that_is_being_changed_or_bisected_is_left_for_next_time(past, monkeypatch):
    monkeypatch.setattr(retention, "_TURN_SECONDS", 0)
    old, head = past.save(ago(days=9)), past.save(ago(days=8))
    with ThreadPoolExecutor(1) as other, ExitStack() as turn:
        other.submit(turn.enter_context, turns.turn(past.session.pk, 0)).result()
        retention.expire_due()
        other.submit(turn.close).result()
    assert past.session.snapshots.count() == 2
    search = past.session.bisections.create(
        command="true", timeout=1, good=old.pk, bad=head.pk, suspects=1, state="running"
    )
    retention.expire_due()
    assert past.session.snapshots.count() == 2
    search.delete()
    retention.expire_due()
    assert list(past.session.snapshots.all()) == [head]


def test_near_its_quota_a_tenant_is_warned_and_old_dense_memory_goes_first(past):
    past.session.state = State.RUNNING
    past.session.save()
    named = past.save(ago(hours=100), name="good", memory_bytes=MIB)
    ages = (99, 98, 97, 96, 50, 4, 3, 2, 1)
    rolling = {age: past.save(ago(hours=age), memory_bytes=MIB) for age in ages}
    set_quotas(past.tenant.pk, storage_mb=11)
    for _ in range(2):
        pressure.check_room()
        pressure.thin_due()
    assert "quota is nearly" in past.get()["storage_warning"]
    assert [each["kind"] for each in past.get("/events")["results"]] == ["storage"]

    thinned = past.session.snapshots.filter(has_memory=False)
    assert set(thinned) == {rolling[99], rolling[97]} and named not in thinned
    assert _collect(past) < 8.5 * MIB
    for snapshot in thinned:
        manifest = past.vault.read_manifest(snapshot.manifest)
        assert (manifest.memory, manifest.tree) == (None, snapshot.tree)
    pressure.check_room()
    assert past.client.get("/api/v1/tenant").json()["storage"] == {
        "stored_bytes": past.vault.stored_bytes(),
        "quota_bytes": 11 * MIB,
        "warning": None,
    }


@pytest.mark.parametrize(
    ("free_mb", "warns", "memory", "files"),
    [
        (5000, False, True, True),
        (3900, True, True, True),
        (3100, True, False, True),
        (2100, True, False, False),
    ],
)
def test_the_room_that_pauses_need_is_never_touched(past, monkeypatch, free_mb, warns, memory, files):
    monkeypatch.setattr(storage, "free_bytes", lambda: free_mb * MIB)
    monkeypatch.setattr(storage, "_memory_in_use", {})
    storage.note_usage(past.session.node_id, [872, 0])
    room = storage.Room.of(past.tenant)
    assert (bool(room.warning), room.for_memory(100), room.for_files) == (warns, memory, files)


def test_a_flood_of_commands_keeps_only_the_newest(past, monkeypatch):
    monkeypatch.setattr(retention, "MAX_COMMANDS", 3)
    monkeypatch.setattr(retention, "MAX_OUTPUT_BYTES", 25)
    output = {"output": past.put(b"0123456789"), "output_bytes": 10}
    past.tell(commands=[past.command(str(n), ago(seconds=9 - n), ago(seconds=1), **output) for n in range(5)])
    retention.expire_due()
    kept = [(each["command"], each["has_output"]) for each in past.get("/history")["results"]]
    assert kept == [("4", True), ("3", True), ("2", False)]
