"""Moving between two real backends, and the tenant's minimum isolation."""

import json

import pytest

from tests.sandboxes.driving import Box, every, need_both, ok, refused, require
from tests.support import eventually

TOO_WEAK = (409, "below_minimum_isolation")


@pytest.fixture
def team(portal):
    return need_both(portal.new_tenant())


def audited(team, action):
    return [each["details"] for each in every(team, "/audit") if each["action"] == action]


def test_a_session_moves_with_its_files_and_its_memory_waits_for_its_return(portal, team):
    box = Box.create(portal, team, env={"KEPT": "yes"})
    box.sh("echo one > mine; sudo touch /etc/roots; touch /tmp/scratch; sleep 600 &>/dev/null & disown")
    before = box.snapshot()
    with box.terminal() as terminal:
        terminal.type("A=old\n")
        assert terminal.bash("$A") == "old"
        moved = ok(box.post("/move", backend="namespaces"))
        assert (moved["state"], moved["level"], moved["saves_memory"]) == ("running", "container", False)
        assert terminal.bash("$A$KEPT") == "yes"
    assert box.sh("cat mine; stat -c %U mine /etc/roots; ls /tmp; pgrep sleep; true") == "one\nuser\nroot\n"
    [event], [lost] = box.events("moved"), box.events("processes_lost")
    assert event["details"] == {"from": "gvisor", "to": "namespaces", "level": "container"}
    assert audited(team, "session.moved") == [event["details"]] and "/tmp was emptied" in lost["message"]

    now = ok(team.get(f"/snapshots/{before['id']}"))
    assert (now["saved_on"], now["memory_loads"], now["nearest_with_memory"]) == ("gvisor", False, None)
    assert ok(box.get("/rewind", snapshot=before["id"]))["processes_restart"]
    assert not any(each["memory_loads"] for each in ok(box.get("/timeline"))["snapshots"])
    assert "saved on the gvisor backend" in box.rewind(before["id"])["processes_lost"]
    [fork] = box.fork(snapshot=before["id"])
    [lost] = fork.events("processes_lost")
    assert fork.details["backend"] == "namespaces" and "saved on the gvisor backend" in lost["message"]

    box.sh("echo two > mine")
    assert ok(box.post("/move", minimum_isolation="user_kernel"))["backend"] == "gvisor"
    assert box.sh("cat mine") == "two\n"
    assert box.rewind(before["id"])["processes_lost"] is None
    assert box.sh("cat mine; ls /tmp; pgrep -c sleep") == "one\nscratch\n1\n"


def test_a_move_that_is_needless_or_refused_leaves_the_session_alone(portal, team):
    box = Box.create(portal, team)
    for wish in ({"backend": "gvisor"}, {"minimum_isolation": "container"}):
        assert ok(box.post("/move", **wish))["backend"] == "gvisor"
    assert refused(box.post("/move"), 400)["field"] == "backend"
    assert refused(box.post("/move", minimum_isolation="thick"), 400)["field"] == "minimum_isolation"
    assert "gvisor" in refused(box.post("/move", backend="other"), 400, "invalid")["message"]
    agent = portal.client(ok(box.post("/keys"), 201)["key"])
    refused(agent.post(f"{box.url}/move", json={"backend": "namespaces"}), 403, "session_key")
    assert [each["kind"] for each in box.events()] == ["created"]


def test_a_raised_minimum_pauses_weak_sessions_and_binds_every_start(portal, team):
    strong = Box.create(portal, team)
    box, one_off = (Box.create(portal, team, backend="namespaces", one_off=each) for each in (False, True))
    first = box.snapshot()
    box.sh("echo work > mine")
    second = box.snapshot()
    require(team, "user_kernel")
    assert audited(team, "tenant.changed") == [{"minimum_isolation": "user_kernel"}]
    listed = ok(team.get("/backends"))
    allowed = {each["name"]: each["allowed"] for each in listed["results"]}
    assert (listed["default"], allowed["gvisor"], allowed["namespaces"]) == ("gvisor", True, False)

    for each in (box, one_off):
        each.becomes("paused")
        assert ok(each.get())["must_move"] and ok(each.get())["pause_reason"] == "isolation"
        assert "Move it" in refused(each.post("/resume"), *TOO_WEAK)["message"]
    assert strong.state == "running" and box.read("mine") == b"work\n"
    refused(box.post("/commands", command="true"), *TOO_WEAK)
    refused(box.post("/fork"), *TOO_WEAK)
    refused(box.post("/rewind", snapshot=first["id"]), *TOO_WEAK)
    refused(box.post("/bisections", good=first["id"], bad=second["id"], command="true"), *TOO_WEAK)
    refused(strong.post("/move", backend="namespaces"), *TOO_WEAK)
    refused(team.post("/sessions", json={"backend": "namespaces", "one_off": True}), *TOO_WEAK)
    assert "Move it" in team.post("/tools/run_command", json={"session": box.id, "command": "true"}).text
    recipe = {"name": "weak", "commands": ["true"], "backend": "namespaces"}
    build = f"/templates/{team.post('/templates', json=recipe).json()['id']}"
    assert "below the tenant's minimum" in eventually(lambda: ok(team.get(build))["message"])

    assert not ok(box.post("/move", backend="gvisor"))["must_move"]
    assert box.sh("cat mine") == "work\n"
    require(team, "container")
    assert one_off.resume()["backend"] == "namespaces"


def test_a_move_that_fails_or_is_cut_short_loses_nothing(new_portal):
    portal = new_portal()
    need_both(portal.api)
    box = Box.create(portal)
    box.sh("echo work > mine; sleep 600 &>/dev/null & disown")

    def is_as_it_was():
        assert ok(box.get())["backend"] == "gvisor" and not box.events("moved")
        assert box.sh("cat mine; pgrep -c sleep") == "work\n1\n"

    def record(**columns):
        settings = ", ".join(f"{name} = ?" for name in columns)
        portal.sql(f"UPDATE sandboxes_session SET {settings}", *columns.values())

    # The portal believes in a backend that the node then refuses to start.
    [(node, backends)] = portal.sql("SELECT id, backends FROM sandboxes_node")
    believed = [*json.loads(backends), json.loads(backends)[0] | {"name": "broken"}]
    portal.sql("UPDATE sandboxes_node SET backends = ?", json.dumps(believed))
    assert "stays on gvisor" in refused(box.post("/move", backend="broken"), 503, "start_failed")["message"]
    assert box.state == "running"
    is_as_it_was()

    # The rows that a portal leaves when it dies after the pause, and after recording the start.
    box.pause()
    record(pause_reason="switching")
    box.becomes("running")
    is_as_it_was()
    origin = json.dumps({"backend": "gvisor", "level": "user_kernel", "node_id": node})
    box.pause()
    record(state="starting", epoch=50, backend="broken", moving_from=origin, pause_reason="switching")
    box.becomes("running")
    is_as_it_was()
    box.pause()
    record(state="starting", epoch=60, backend="namespaces", level="container", moving_from=origin)
    box.becomes("running")
    assert len(box.events("moved")) == 1 and box.sh("cat mine; pgrep -c sleep; true") == "work\n0\n"
    assert "Traceback" not in portal.log
