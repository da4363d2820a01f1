"""When saving is slow or fails, and when a guest is out of reach. The node's answers are injected."""

import threading
from types import SimpleNamespace

import pytest

from sandboxes import autosave, guests, links, orders, reconciler
from sandboxes.models import State
from space_runtime.wire import WireError
from tenants.actions.operating import set_quotas
from tenants.coordination import turns
from tenants.errors import SpaceError
from tests.snapshots.stored import ago

STATUS = {
    "state": "running",
    "epoch": 0,
    "idle_seconds": 0,
    "usage": {"memory_mb": 1},
    "unsaved": {"memory": True, "files": True, "command": False, "journal": False},
}


@pytest.fixture
def node(past, monkeypatch):
    """`roll` lets a minute pass and returns whether memory was asked for, or None if nothing was."""
    session = past.session
    session.state = State.RUNNING
    session.save()

    def roll(error=None, **outcome):
        asked = []

        def answer(_session, *, memory, freeze):
            asked.append(memory)
            if error:
                raise error
            return orders.Outcome(None, None, 0, **outcome)

        monkeypatch.setattr(orders, "snapshot_if_changed", answer)
        session.rolled_at = ago(minutes=1)
        autosave.roll(session, STATUS)
        return next(iter(asked), None)

    return SimpleNamespace(roll=roll)


@pytest.mark.parametrize(
    ("interval", "stall_ms", "memory_interval"), [(60, 1100, 60), (5, 400, 5), (60, 3000, 150)]
)
def test_memory_is_saved_less_often_only_past_both_bounds(past, node, interval, stall_ms, memory_interval):
    past.session.snapshot_interval = interval
    past.session.save()
    assert node.roll(stall_ms=stall_ms) is True
    assert past.get()["rolling"] == {
        "interval": interval,
        "memory_interval": memory_interval,
        "problem": None,
    }
    assert node.roll() is (memory_interval == interval)
    past.session.memory_tried_at = ago(seconds=memory_interval)
    assert node.roll() is True


def test_a_failing_save_backs_off_and_is_shown_until_one_works(past, node):
    node.roll(WireError("store_error", "No space left on device."))
    assert node.roll() is None
    assert "No space left" in past.get()["rolling"]["problem"]
    autosave._saves.worked(past.session.pk)

    assert node.roll(memory_error="A process holds a device.") is True
    assert node.roll() is False
    assert "holds a device" in past.get()["rolling"]["problem"]
    autosave._memory_saves.worked(past.session.pk)
    assert node.roll() is True and past.get()["rolling"]["problem"] is None
    assert [each["kind"] for each in past.get("/events")["results"]] == ["failed", "failed"]


def test_over_its_quota_a_session_goes_on_saving_files(past, node):
    past.save(ago(minutes=1), memory_bytes=2**20)
    set_quotas(past.tenant.pk, storage_mb=1)
    past.tenant.refresh_from_db()
    assert node.roll() is False and "room" in past.get()["rolling"]["problem"]


def test_a_hint_waits_for_a_turn_that_is_taken(past, monkeypatch):
    looked = threading.Event()
    monkeypatch.setattr(links, "find", lambda _: True)
    monkeypatch.setattr(reconciler, "_look", lambda *_: looked.set())
    with turns.turn(past.session.pk, 0):
        reconciler.hear_hint(past.session.node_id, past.session.pk)
        assert not looked.wait(0.2)
    assert looked.wait(60)


def test_a_call_waits_for_a_guest_link_that_is_being_remade_and_then_gives_up(past, node, monkeypatch):
    clock = SimpleNamespace(now=0, back_at=10)

    def run(work):
        work.close()
        if clock.now < clock.back_at:
            raise WireError("not_running", "The session is not running.")
        return "reached"

    def sleep(seconds):
        clock.now += seconds

    monkeypatch.setattr(guests, "time", SimpleNamespace(monotonic=lambda: clock.now, sleep=sleep))
    monkeypatch.setattr(guests, "resume_session", lambda _: None)
    monkeypatch.setattr(links, "wait_for", lambda _: SimpleNamespace(run=run))
    assert guests.call(past.session, "file.stat", {}, str) == "reached"
    clock.back_at = 1000
    with pytest.raises(SpaceError) as failure:
        guests.call(past.session, "file.stat", {}, str)
    assert failure.value.code == "unresponsive" and 40 <= clock.now < 43


def test_a_command_snapshot_follows_a_lost_reply_but_stays_within_its_budget(past, node, monkeypatch):
    lost = STATUS | {"idle_seconds": 10**9, "unsaved": STATUS["unsaved"] | {"tree": "f" * 64}}
    past.save(ago(minutes=5), "command")
    assert autosave.news_due(past.session, lost)
    monkeypatch.setattr(autosave, "MAX_COMMAND_SNAPSHOTS_AN_HOUR", 1)
    assert not autosave.news_due(past.session, lost) and node.roll()
