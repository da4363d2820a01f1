"""What real sandboxes leave in their history without being asked."""

import base64
import json

from tests.sandboxes.driving import Box, at, every, ok, refused, sql
from tests.support import eventually
from tests.support.people import HTMX, Person


def _patch(box, **fields):
    return ok(box.api.patch(box.url, json=fields))


def test_caches_hide_neither_the_edit_before_a_failure_nor_what_a_rewind_undoes(portal):
    team = portal.new_tenant()
    box, browser = Box.create(portal, team), Person(portal, team.tenant_id, "member").browser
    start = box.snapshot(memory=False)

    def counted(command):
        ran = box.run(command)["id"]
        eventually(lambda: [each for each in box.snapshots() if ran in each["authors"] and each["changed"]])
        return ran

    counted("echo 'TAX = 2' > shop.py")
    failure = counted(
        "mkdir -p .pytest_cache/v a.egg-info; seq 3 | tee .pytest_cache/v/last a.egg-info/b; exit 1"
    )
    page = browser.get(f"/app{box.url}/commands", params={"id": failure}, headers=HTMX).text
    assert "The last change before it" in page and "shop.py" in page
    undone = [each["path"] for each in ok(box.get("/rewind", snapshot=start["id"]))["changes"]]
    assert undone[0] == "/home/user/shop.py" and len(undone) == 3


def test_each_change_has_an_author_and_a_rewind_says_what_it_undoes(box):
    good = box.run("seq 3 > notes")["id"]
    [point] = eventually(lambda: box.snapshots(trigger="command"))
    assert point["authors"][0] == good and not point["has_memory"]
    box.run("echo looked; cat notes")
    bad = box.run("echo 4 > notes; echo oops >&2; exit 3")["id"]
    server = box.run("sleep 300", background=True)["id"]
    [latest] = eventually(
        lambda: [each for each in box.snapshots() if bad in each["authors"] and each["changed"]]
    )
    assert latest["changed"] == {"files": 1, "added": 1, "removed": 3, "partial": False}
    assert len(box.snapshots(trigger="command")) == 2
    assert ok(box.get(f"/history/{bad}/output"))["output"] == "oops\n"
    assert ok(box.get(f"/history/{bad}"))["ended_at"] < latest["created_at"]
    assert ok(box.get(f"/history/{bad}"))["just_before"] == point["id"]
    assert "sleep 300" in [each["command"] for each in ok(box.get("/processes"))["results"]]

    eventually(lambda: box.history(q="sleep"))
    preview = ok(box.get("/rewind", snapshot=point["id"]))
    assert preview["processes_restart"] and preview["command_count"] == 3
    assert [each["path"] for each in preview["changes"]] == ["/home/user/notes"]
    undo = box.rewind(point["id"])["undo_snapshot"]
    assert ok(box.get(f"/history/{server}"))["cut_short"]
    assert ok(box.get("/rewind", snapshot=point["id"]))["command_count"] == 0
    timeline = ok(box.get("/timeline"))
    [rewound] = [each for each in timeline["events"] if each["kind"] == "rewound"]
    assert (rewound["details"]["from"], rewound["details"]["to"]) == (undo, point["id"])
    assert [each["exit_code"] for each in timeline["commands"]] == [0, 0, 3, None]

    if box.rewind(undo)["processes_lost"] is None:
        eventually(lambda: ok(box.get(f"/history/{server}"))["ended_at"] is None)
    for number in range(20):
        box.write(f"burst/{number}", b"x")
    eventually(lambda: box.api.get(at(f"/snapshots/{ok(box.get())['head']}/files", "burst/19")).is_success)
    assert len(box.history(source="files")) == 20 > len(box.snapshots(trigger="command")) - 2


def test_rolling_snapshots_follow_work_and_stop_with_it(portal, new_box):
    box, unsaved = new_box(snapshot_interval=1).keeping_memory(), new_box(snapshot_interval=0)
    unsaved.sh("touch file")
    route = box.start("while :; do date +%N > tick; sleep 0.1; done")
    eventually(lambda: len(box.snapshots(trigger="rolling")) >= 2)
    eventually(lambda: any(bucket["cpu"] for bucket in ok(box.get("/timeline"))["buckets"]))
    point = box.snapshots(trigger="rolling", memory=True)[0]["id"]
    assert any("tick" in each["command"] for each in every(box.api, f"/snapshots/{point}/processes"))
    ok(box.post(f"{route}/stop"))

    def state():
        return sql(
            portal,
            "SELECT journal_cursor, manifest FROM sandboxes_session WHERE id = ?",
            box.id.replace("-", ""),
        )

    def rests():
        """While a session that works is saved twice, this one writes nothing."""
        before, count = state(), len(unsaved.snapshots())
        eventually(lambda: len(unsaved.snapshots()) >= count + 2)
        return state() == before

    assert unsaved.snapshots() == [] and unsaved.history(q="touch")
    _patch(unsaved, snapshot_interval=1)
    unsaved.start("while :; do date +%N > tick; sleep 0.1; done")
    eventually(rests, 120)


def test_terminals_are_recorded_until_that_is_turned_off_and_read_without_waking(box):
    def screen():
        return base64.b64decode(ok(box.get("/recordings/screen"))["screen"])

    with box.terminal() as terminal:
        terminal.bash("first-é")
        eventually(lambda: ":first-é>>".encode() in screen())
        eventually(lambda: box.history(source="terminal", q="first"))
        assert not _patch(box, record_terminals=False)["recording"]
        terminal.bash("secret")
        eventually(lambda: [each for each in box.history(q="secret") if each["ended_at"]])
        _patch(box, record_terminals=True)
        terminal.bash("last")
        eventually(lambda: b":last>>" in screen())
    box.pause()
    _, *lines = map(json.loads, ok(box.get("/recordings/asciicast")).splitlines())
    played = "".join(text for _, kind, text in lines if kind == "o")
    assert ":first-é>>" in played and ":last>>" in played and "secret" not in played
    assert not box.history(q="secret")[0]["has_output"]
    [shown] = every(box.api, f"/snapshots/{ok(box.get())['head']}/terminals")
    assert b":last>>" in base64.b64decode(shown["screen"])
    refused(box.get("/processes"), 409, "paused")
    assert box.state == "paused"
