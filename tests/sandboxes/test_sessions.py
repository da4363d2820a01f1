import time
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace
from uuid import uuid4

import pytest

from sandboxes import attendance
from tests.sandboxes.driving import Box, every, ok, on_node, refused, sql
from tests.support import eventually


def test_a_new_session_says_what_it_is_and_how_its_limits_are_enforced(portal, box):
    session = ok(box.get())
    assert session == box.details
    assert (session["state"], session["template"], session["parent"]) == ("running", "base", None)
    assert session["idle_timeout"] == 1800
    limits = {"memory_mb": 2048, "cpus": 2, "processes": 512, "disk_mb": 10240, "run_seconds": None}
    assert session["limits"] == limits
    assert session["enforcement"].keys() == limits.keys()
    assert set(session["enforcement"].values()) <= {"enforced", "watched", "unenforced"}
    assert session["isolation"]
    assert box.sh("pwd") == "/home/user\n"

    ok(box.delete(), 204)
    refused(box.get(), 404, "not_found")
    assert box.id not in on_node(portal)


def test_sessions_are_listed_newest_first_and_by_state(portal, new_box):
    first, second, third = (new_box(name=name) for name in "abc")
    second.pause()
    listed = [each["id"] for each in every(portal.api, "/sessions", limit=2)]
    assert listed[:3] == [third.id, second.id, first.id]
    paused = [each["id"] for each in every(portal.api, "/sessions", state="paused")]
    assert second.id in paused and first.id not in paused


def test_env_reaches_commands_but_no_reply_log_or_database(portal, new_box):
    secret = "hunter2-0f3a9c"
    box = new_box(env={"TOKEN": secret, "PORT": 8080})
    assert box.sh('echo "$TOKEN $PORT"') == f"{secret} 8080\n"
    assert box.details["env_names"] == ["PORT", "TOKEN"]
    assert secret not in box.get().text + portal.log
    assert secret.encode() not in portal.database_bytes()


@pytest.mark.parametrize(
    ("body", "field"),
    [
        ({"name": "x" * 101}, "name"),
        ({"name": "a\0b"}, "name"),
        ({"template": "windows"}, "template"),
        ({"backend": "chroot"}, "backend"),
        ({"env": {"A=B": "c"}}, "env"),
        ({"env": {"A": "x" * 70_000}}, "env"),
        ({"env": {"A": "a\0b"}}, "env.A"),
        ({"env": ["A"]}, "env"),
        ({"labels": {str(number): "" for number in range(65)}}, "labels"),
        ({"limits": {"memory_mb": 1}}, "limits.memory_mb"),
        ({"limits": {"memory_mb": None}}, "limits.memory_mb"),
        ({"limits": {"memory": 512}}, "limits.memory"),
        ({"limits": {"cpus": "nan"}}, "limits.cpus"),
        ({"limits": {"cpus": 10**400}}, "limits.cpus"),
        ({"limits": {"run_seconds": 0}}, "limits.run_seconds"),
        ({"idle_timeout": -1}, "idle_timeout"),
        ({"idle_timout": 5}, "idle_timout"),
        ({"credentials": ["github"]}, "credentials"),
        ({"egress": {"allow": ["a..example.com"]}}, "egress.allow"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_session_is_refused_by_field_and_not_made(portal, shared_box, body, field):
    before = every(portal.api, "/sessions")
    error = refused(portal.api.post("/sessions", json=body), 400, "invalid")
    assert error["field"] == field and field in error["message"]
    assert every(portal.api, "/sessions") == before


def test_options_may_be_null_or_empty_and_the_body_absent(portal, new_box):
    box = new_box(name=None, env=None, limits={}, credentials=[], egress={"allow": []}, idle_timeout=None)
    assert box.details["name"] and box.details["idle_timeout"] is None
    ok(portal.api.post("/sessions"), 201)


def test_changing_a_session(box):
    changes = {"name": "Käse 🧀", "labels": {"team": "a"}, "idle_timeout": None}
    ok(box.api.patch(box.url, json=changes | {"limits": {"run_seconds": 9000}}))
    session = ok(box.get())
    assert changes.items() <= session.items()
    assert (session["limits"]["run_seconds"], session["limits"]["memory_mb"]) == (9000, 2048)

    roomier = {"name": "roomier", "limits": {"disk_mb": 20000}}
    assert refused(box.api.patch(box.url, json=roomier), 409)["field"] == "limits"
    assert ok(box.get()) == session
    box.keeping_memory().write("kept", b"yes")
    box.pause()
    assert ok(box.api.patch(box.url, json=roomier))["limits"]["disk_mb"] == 20000
    assert box.sh("cat kept") == "yes"


def test_five_rounds_of_append_pause_and_resume(box):
    for number in range(5):
        box.sh(f"echo {number} >> lines")
        assert box.pause()["state"] == "paused"
        assert box.resume()["state"] == "running"
    assert box.read("lines") == b"0\n1\n2\n3\n4\n"


def test_repeating_pause_or_resume_is_harmless(portal, box):
    assert box.resume()["state"] == "running"
    assert box.pause() == box.pause()
    assert [each["trigger"] for each in box.snapshots() if each["trigger"] != "rolling"] == ["pause"]
    assert (box.id in on_node(portal)) == ok(box.get())["held"]


def test_the_clock_is_right_after_a_pause(box):
    box.pause()
    time.sleep(10)
    box.resume()
    before = time.time()
    inside = float(box.sh("date +%s.%N"))
    assert before - 1 <= inside <= time.time() + 1


def test_every_acknowledged_value_survives_the_idle_pause(new_box):
    box = new_box(idle_timeout=1)
    acknowledged = []
    # Each gap is a little longer, so writes come before, during and after the pause.
    for gap in [0.9 + 0.35 * step for step in range(40)]:
        box.sh(f"echo {len(acknowledged)} >> counter")
        acknowledged.append(str(len(acknowledged)))
        if len(box.events("idle_pause")) >= 2:
            break
        time.sleep(gap)
    box.becomes("paused")
    assert ok(box.get())["pause_reason"] == "idle"
    assert box.sh("cat counter").split() == acknowledged


def test_a_working_session_is_not_idle(new_box):
    working, resting = new_box(), new_box()
    command = working.start("until [ -e done ]; do sleep 0.2; done")
    for each in (working, resting):
        ok(each.api.patch(each.url, json={"idle_timeout": 1}))
    for _ in range(2):
        resting.resume()
        resting.becomes("paused")
    assert working.state == "running" and not working.events("idle_pause")
    ok(working.post(f"{command}/stop"))
    working.becomes("paused")


def test_looking_at_a_paused_session_wakes_nothing_and_using_it_does(box):
    box.write("notes", b"hello")
    box.pause()
    for route in ("", "/events", "/snapshots", "/changes", "/diff", "/files/list"):
        ok(box.get(route))
    assert box.read("notes") == b"hello" and box.has("notes") and not box.has("other")
    refused(box.get("/commands"), 409, "paused")
    refused(box.get("/terminals"), 409, "paused")
    box.snapshot()
    assert box.state == "paused" and not box.events("resumed")

    uses = (lambda: box.sh("true"), lambda: box.write("b", b""), lambda: ok(box.get("/terminals", wake=True)))
    for use in uses:
        box.pause()
        use()
        assert box.state == "running"


def test_the_time_limit_pauses_and_says_so(new_box):
    box = new_box(limits={"run_seconds": 3})
    error = refused(box.post("/commands", command="sleep 200"), 409, "interrupted")
    assert "run_seconds" in error["message"]
    box.becomes("paused")
    assert [each["limit"] for each in box.events("limit")] == ["time"]


def test_a_limit_that_struck_is_in_the_reply_and_recorded_once(new_box):
    box = new_box(limits={"disk_mb": 32})
    result = box.run("head -c 200M /dev/urandom > big && sleep 60")
    assert result["limit"] == "disk" and result["exit_code"] != 0
    box.sh("rm -f big")
    eventually(lambda: box.events("limit"))
    box.pause()
    struck = box.events("limit")
    assert {each["limit"] for each in struck} == {"disk"}
    assert len({each["created_at"] for each in struck}) == len(struck)


def _works_or_is_interrupted(response):
    if response.status_code == 409:
        refused(response, 409, "interrupted")
    else:
        assert response.status_code in (200, 201, 204), response.text
    return response.status_code != 409


def test_changes_and_commands_at_once_work_or_wait(box):
    point = box.snapshot()["id"]
    changes = [
        lambda: box.post("/pause"),
        lambda: box.post("/resume"),
        lambda: box.post("/rewind", snapshot=point),
        lambda: box.post("/snapshots"),
        lambda: box.get("/changes"),
        lambda: box.get("/files/list", path="/tmp"),
    ] * 3 + [lambda: box.post("/fork")]
    uses = [
        lambda: box.post("/commands", command="true"),
        lambda: box.api.put(f"{box.url}/files?path=f", content=bytes(300_000)),
    ] * 10
    with ThreadPoolExecutor(6) as changers, ThreadPoolExecutor(2) as users:
        changed, used = [changers.submit(each) for each in changes], [users.submit(each) for each in uses]
    assert all(_works_or_is_interrupted(each.result()) for each in changed)
    assert sum(_works_or_is_interrupted(each.result()) for each in used) > 0
    assert box.sh("echo alive") == "alive\n"


def test_a_command_sent_during_a_pause_waits_for_it(box):
    box.sh("head -c 30M /dev/urandom > slow-to-save")
    with ThreadPoolExecutor(1) as pool:
        pausing = pool.submit(box.pause)
        eventually(lambda: box.state != "running", interval=0)
        assert box.sh("echo after") == "after\n"
    assert pausing.result()["state"] == "paused"


@pytest.mark.parametrize("how", ["pause", "rewind", "delete"])
def test_a_call_that_is_cut_short_is_a_409(box, how):
    point = box.snapshot()["id"]
    with ThreadPoolExecutor(1) as pool:
        call = pool.submit(box.post, "/commands", command="touch began; sleep 200")
        eventually(lambda: box.has("began"))
        {"pause": box.pause, "rewind": lambda: box.rewind(point), "delete": box.delete}[how]()
    word = {"pause": "paused", "rewind": "rewound", "delete": "deleted"}[how]
    assert word in refused(call.result(), 409, "interrupted")["message"]


def test_deleting_in_the_middle_of_other_changes_leaves_nothing(portal, box):
    point = box.snapshot()["id"]
    calls = [
        lambda: box.post("/pause"),
        lambda: box.post("/rewind", snapshot=point),
        box.delete,
        lambda: box.post("/resume"),
        box.delete,
        lambda: box.post("/commands", command="true"),
    ]
    with ThreadPoolExecutor(len(calls)) as pool:
        replies = list(pool.map(lambda call: call(), calls))
    # Only a call that arrived after the deletion may find nothing.
    assert {each.status_code for each in replies} <= {200, 204, 404, 409}
    assert box.gone
    eventually(lambda: box.id not in on_node(portal))


def _is_destroyed(portal, box):
    vaults = list((portal.data_dir / "store").glob(f"**/session-{box.id}"))
    rows = sql(portal, "SELECT 1 FROM snapshots_snapshot WHERE session_id = ?", box.id.replace("-", ""))
    return box.gone and not vaults and not rows and box.id not in on_node(portal)


def _one_off_with_data(portal, **fields):
    box = Box.create(portal, one_off=True)
    box.write("input", b"private")
    box.snapshot()
    assert list((portal.data_dir / "store").glob(f"**/session-{box.id}"))
    ok(box.api.patch(box.url, json=fields))
    return box


def test_a_one_off_session_is_destroyed_with_the_reply_to_its_command(portal):
    box = _one_off_with_data(portal)
    refused(box.post("/fork"), 409, "one_off")
    assert box.sh("cat input; seq 200000 >&2") == "private"
    assert _is_destroyed(portal, box)


def test_a_one_off_session_outlasts_a_slow_reader_of_its_output(portal):
    box = _one_off_with_data(portal)
    with box.streamed("seq 150000") as response:
        time.sleep(3)
        body = response.read()
    assert b"150000" in body and b'"exited"' in body.splitlines()[-1]
    assert _is_destroyed(portal, box)


def test_an_unfetched_result_waits_five_minutes_and_then_for_its_reader(monkeypatch):
    session_id, now = uuid4(), time.monotonic()
    monkeypatch.setattr(attendance, "time", SimpleNamespace(monotonic=lambda: now))
    assert not attendance.is_abandoned(session_id)
    now += 299
    assert not attendance.is_abandoned(session_id)
    now += 2
    reader = attendance.attend_here(session_id)
    assert not attendance.is_abandoned(session_id)
    del reader
    assert attendance.is_abandoned(session_id)


def test_one_off_sessions_keep_a_result_and_end_when_idle_and_at_their_time_limit(portal):
    background, paused = _one_off_with_data(portal), _one_off_with_data(portal)
    idle = _one_off_with_data(portal, idle_timeout=1)
    command = background.start("cat input")
    paused.pause()
    ok(paused.api.patch(paused.url, json={"idle_timeout": 1}))
    overdue = _one_off_with_data(portal)
    overdue.start("sleep 200")
    ok(overdue.api.patch(overdue.url, json={"limits": {"run_seconds": 1}}))
    eventually(lambda: all(_is_destroyed(portal, each) for each in (paused, idle, overdue)))
    time.sleep(3)  # For a further sweep, which must leave a result that nobody has fetched.
    assert ok(background.get(f"{command}/output"))["stdout"] == "private"
    ok(background.api.patch(background.url, json={"idle_timeout": 1}))
    eventually(lambda: _is_destroyed(portal, background))
    eventually(lambda: not sql(portal, "SELECT 1 FROM sandboxes_doomedvault"))
