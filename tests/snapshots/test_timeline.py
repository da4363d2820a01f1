"""The journal, the timeline, recordings and usage, from rows and a real store."""

import base64
import json
from datetime import datetime, timedelta

import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext

from sandboxes import events
from sandboxes.models import EventKind, Session
from snapshots.actions import journal, moments, recordings
from tenants.models import Member
from tests.snapshots.filling import fill_history
from tests.snapshots.stored import Past, ago


def _total(timeline, name):
    return sum(bucket[name] for bucket in timeline["buckets"])


def _steps_and_queries(past, **params):
    """SQLite's own count of the work done, which no load on the machine can change."""
    steps = []
    connection.connection.set_progress_handler(lambda: steps.append(1), 100)
    with CaptureQueriesContext(connection) as queries:
        timeline = past.get("/timeline", **params)
    connection.connection.set_progress_handler(None, 0)
    return timeline, len(steps), len(queries)


def test_a_week_of_history_costs_no_more_than_twice_a_short_one_and_hides_nothing(past):
    long = Past(past.member)
    fill_history(past.session, 100)
    middle = fill_history(long.session, 10_080)[5000].created_at
    past.get(), long.get()  # The first use of a key is recorded.
    few, few_steps, few_queries = _steps_and_queries(past)
    many, many_steps, many_queries = _steps_and_queries(long)
    assert many_queries == few_queries and many_steps <= 2 * few_steps

    assert (
        few["all_snapshots"] and few["all_commands"] and len(few["snapshots"]) == len(few["commands"]) == 100
    )
    assert not many["all_snapshots"] and not many["all_commands"] and len(many["buckets"]) <= 200
    assert [_total(many, name) for name in ("snapshots", "commands", "failed")] == [10_080, 10_080, 201]
    assert len([each for each in many["snapshots"] if each["name"]]) == 20
    assert {each["exit_code"] for each in many["commands"]} == {1}

    zoom = {"from": middle.timestamp() - 590, "to": middle.timestamp() + 10}
    close, close_steps, _ = _steps_and_queries(long, **zoom)
    assert (len(close["snapshots"]), close["bucket_seconds"]) == (10, 5) and close_steps <= few_steps


def test_idle_time_folds_and_a_long_command_reaches_into_a_range(past):
    server = past.command("serve", ago(hours=5), ago(hours=1))
    past.tell(commands=[server, past.command("late", ago(seconds=30), ago(seconds=29))])
    whole = past.get("/timeline")
    assert len(whole["idle"]) == 2 and whole["idle"][1]["to"] == whole["buckets"][-1]["at"]
    inside = past.get("/timeline", **{"from": ago(hours=3).isoformat(), "to": ago(hours=2).isoformat()})
    assert [each["command"] for each in inside["commands"]] == ["serve"]

    past.get("/timeline", 204, unless_version=whole["version"])
    past.save(ago(seconds=1))
    assert past.get("/timeline", unless_version=whole["version"])["version"] > whole["version"]


@pytest.mark.parametrize(
    ("route", "params", "field"),
    [
        ("/timeline", {"from": "yesterday"}, "from"),
        ("/timeline", {"from": "nan"}, "from"),
        ("/timeline", {"from": 20, "to": 10}, "to"),
        ("/history", {"source": "mouse"}, "source"),
        ("/snapshots", {"trigger": "rolling,hourly"}, "trigger"),
        ("/recordings/events", {"cursor": "eA=="}, "cursor"),
        ("/rewind", {}, "snapshot"),
    ],
)
def test_a_bad_query_names_its_field(past, route, params, field):
    assert past.get(route, 400, **params)["error"]["field"] == field


def test_times_are_taken_as_people_send_them(past):
    for text in ("2030-01-01T02:00:00 02:00", "2030-01-01 00:00", "2030-01-01", "1893456000"):
        assert past.get("/timeline", to=text)["to"] == "2030-01-01T00:00:00Z"
    past.get("/timeline", **{"from": "0001-01-01", "to": "9999-12-31"})


def test_a_journal_counts_once_and_a_command_that_vanishes_is_cut_short(past):
    lost, slow = past.command("lost", ago(seconds=9)), past.command("slow", ago(seconds=8))
    sample = {"at": ago(seconds=5).timestamp(), "cpu": 2, "memory_mb": 70}
    for _ in range(2):
        past.tell(cursor="a:1", commands=[lost, slow], running=[lost["id"], slow["id"]], samples=[sample])
    failure = past.command(
        "slow", ago(seconds=8), ago(seconds=1), 3, id=slow["id"], output=past.put(b"no\xff")
    )
    past.tell(commands=[failure | {"output_bytes": 9}], running=[])
    assert [(each["exit_code"], each["cut_short"]) for each in past.get("/history")["results"]] == [
        (3, False),
        (None, True),
    ]
    assert past.get(f"/history/{slow['id']}/output") == {
        "output": "no\ufffd",
        "output_bytes": 9,
        "truncated": True,
    }
    [hour] = [
        each for each in past.client.get("/api/v1/usage?by=day").json()["results"] if each["cpu_seconds"]
    ]
    assert hour["cpu_seconds"] == 10
    timeline = past.get("/timeline")
    assert (_total(timeline, "commands"), _total(timeline, "failed")) == (2, 1)

    # A rewind brings both back. The failure that led to it stays on record.
    past.tell(commands=[lost, slow], running=[lost["id"], slow["id"]])
    assert [each["command"] for each in past.get("/history")["results"] if not each["ended_at"]] == [
        "slow",
        "lost",
    ]
    assert [each["exit_code"] for each in past.get("/history", failed="true", q="SLO")["results"]] == [3]


def test_a_journal_that_cannot_be_taken_in_fails_nothing_else(past):
    past.tell(commands=[past.command("fine", ago(seconds=2)), {"id": "nonsense"}])
    assert past.get("/history")["results"] == [] and past.save(ago(seconds=1))


def test_a_snapshot_comes_after_the_command_that_caused_it(past):
    command = past.command("edit", ago(seconds=3), ago(seconds=1))
    past.tell(commands=[command])
    snapshot = past.save(ago(seconds=2), "command", authors=[command["id"]])
    record = past.get(f"/history/{command['id']}")
    assert datetime.fromisoformat(record["ended_at"]) < snapshot.created_at
    assert record["snapshots"] == [str(snapshot.pk)]


def test_the_nearest_memory_is_never_on_a_branch_that_was_left(past):
    first, left = (past.save(ago(minutes=age), memory_bytes=10) for age in (9, 8))
    events.record(past.session, EventKind.REWOUND, "", details={"to_at": first.created_at.isoformat()})
    assert moments.nearest_with_memory(past.save(ago(seconds=0), "command")) == first
    assert moments.nearest_with_memory(left) == left
    [abandoned] = past.get("/timeline")["abandoned"]
    assert datetime.fromisoformat(abandoned["from"]) == first.created_at


def test_a_fork_tree_is_whole_from_any_member_and_bounded(past, monkeypatch):
    child = Past(past.member, parent_session=past.session, parent=past.save(ago(hours=1)).pk)
    sibling, grandchild = (
        Past(past.member, parent_session=past.session),
        Past(past.member, parent_session=child.session),
    )
    expected = [
        (str(each.session.pk), depth)
        for each, depth in ((past, 0), (child, 1), (grandchild, 2), (sibling, 1))
    ]
    for member in (past, sibling, grandchild):
        tree = member.get("/forks")
        assert [(each["id"], each["depth"]) for each in tree["results"]] == expected and not tree["truncated"]
    assert tree["results"][1]["forked_at"]
    monkeypatch.setattr("snapshots.actions.forks.MAX_FAMILY", 3)
    tree = grandchild.get("/forks")
    assert [each["depth"] for each in tree["results"]] == [0, 1, 2] and tree["truncated"]


def _bytes(frames):
    return b"".join(base64.b64decode(frame["data"]) for frame in frames)


def test_a_screen_and_the_frames_after_it_join_exactly_and_export_as_asciicast(past, monkeypatch):
    start, euro = round(ago(hours=2).timestamp()), "€".encode()
    past.show(
        (start, "screen", b"old"), (start + 1, "screen", b"$ "), (start + 2.1234567, "output", euro[:1])
    )
    past.show((start + 3, "output", euro[1:] + b"\xff"), (start + 4, "size", b"", 100))
    past.show((start + 3600, "output", b"late", 100))
    monkeypatch.setattr(recordings, "_PAGE_BYTES", 1)

    for at in (start + 1, past.get("/recordings/events")["results"][2]["at"], start + 5):
        page = past.get("/recordings/events", **{"from": at})
        shown = base64.b64decode(past.get("/recordings/screen", at=at)["screen"]) + _bytes(page["results"])
        while page["next"]:
            page = past.client.get(page["next"]).json()
            shown += _bytes(page["results"])
        assert shown == b"$ " + euro + b"\xfflate"
    assert not past.get("/recordings/screen", at=start - 1)["recorded"]

    def cast(**params):
        header, *lines = map(json.loads, b"".join(past.get("/recordings/asciicast", **params)).splitlines())
        return (header["version"], header["width"], header["timestamp"]), lines

    played = [
        [0, "o", "\x1bcold"],
        [1, "o", "\x1bc$ "],
        [3, "o", "€\ufffd"],
        [4, "r", "100x24"],
        [3600, "o", "late"],
    ]
    assert cast() == ((2, 80, start), played)
    assert cast(**{"from": start + 10}) == (
        (2, 100, start + 10),
        [[0, "o", "\x1bc$ €\ufffd"], [3590, "o", "late"]],
    )


def test_recordings_are_bounded_and_the_oldest_go_first(past, monkeypatch):
    monkeypatch.setattr(journal, "MAX_RECORDING_BYTES", 3000)
    start = round(ago(hours=1).timestamp())
    for number in range(10):
        past.show((start + number, "output", b"x" * 700))
    assert [frame["at"] - start for frame in past.get("/recordings/events")["results"]] == [6, 7, 8, 9]


def test_usage_has_every_step_and_outlives_its_sessions(past):
    past.tell(commands=[past.command("false", ago(hours=3), ago(hours=3) + timedelta(seconds=1), 1)])
    Session.objects.all().delete()
    hours = past.client.get("/api/v1/usage").json()["results"]
    assert len(hours) == 24 and [
        (each["commands"], each["failed"]) for each in hours if each["commands"]
    ] == [(1, 1)]
    assert past.client.get("/api/v1/usage?from=2001-01-01").json()["error"]["field"] == "from"


def test_a_tenant_sets_its_retention_and_recording_but_never_its_quota(past):
    def patch(**fields):
        return past.client.patch("/api/v1/tenant", fields, content_type="application/json")

    assert patch(retention_days=30, record_terminals=False).json()["retention_days"] == 30
    assert past.get()["record_terminals"] and not past.get()["recording"]
    for fields in ({"retention_days": 0}, {"storage_quota_mb": 10**6}, {"storage": {"quota_bytes": None}}):
        assert patch(**fields).status_code == 400
    Member.objects.update(role="member")
    assert patch(retention_days=1).status_code == 403
    assert past.client.get("/api/v1/tenant").json()["retention_days"] == 30
