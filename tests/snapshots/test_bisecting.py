"""Bisections with real forks."""

from uuid import uuid4

import pytest

from tests.sandboxes.driving import Box, every, ok, on_node, refused, set_role, sql
from tests.support import eventually

_FAILS_FROM_THREE = "cat number; [ $(cat number) -lt 3 ]"


def counting(portal, api=None, upto=4):
    """A paused session with a snapshot for each number, which the file `number` holds."""
    box = Box.create(portal, api, env={"SECRET": "hunter2"})
    box.points = []
    for number in range(upto + 1):
        box.sh(f"echo {number} > number")
        box.points.append(box.snapshot(memory=number in (0, upto))["id"])
    box.pause()
    return box


def start(box, command, **fields):
    ends = {"good": box.points[0], "bad": box.points[-1]}
    return f"/bisections/{ok(box.post('/bisections', command=command, **ends | fields), 201)['id']}"


def ended(box, route):
    found = eventually(lambda: (now := ok(box.api.get(route)))["state"] != "running" and now, 240, 0.2)
    eventually(lambda: not forks(box.portal))
    return found


def forks(portal):
    return sql(portal, "SELECT id FROM sandboxes_session WHERE throwaway")


@pytest.fixture(scope="module")
def team(portal):
    return portal.new_tenant()


@pytest.fixture(scope="module")
def counted(portal, team):
    box = counting(portal, team)
    yield box
    box.delete()


def test_it_finds_the_command_and_leaves_no_trace(portal, counted):
    before = counted.snapshots(), counted.events(), on_node(portal)
    found = ended(counted, start(counted, f"env; grep -ls hunter2 /proc/*/environ; {_FAILS_FROM_THREE}"))
    assert (found["state"], found["suspects"], found["steps_left"]) == ("found", 1, 0)
    assert [(step["output"][-2:], step["exit_code"]) for step in found["steps"]] == [
        ("0\n", 0),
        ("4\n", 1),
        ("2\n", 0),
        ("3\n", 1),
    ]
    assert not any("hunter2" in step["output"] or "/environ" in step["output"] for step in found["steps"])
    outcome = found["outcome"]
    assert outcome["commands"][0]["command"] == "echo 3 > number"
    ends = {"from": outcome["before"]["id"], "to": outcome["culprit"]["id"]}
    assert b"-2\n+3\n" in ok(counted.get("/diff", **ends))
    assert [each["id"] for each in counted.snapshots()] == [each["id"] for each in before[0]]
    assert counted.events() == before[1] and counted.state == "paused"
    eventually(lambda: on_node(portal) <= before[2])


def test_wrong_ends_skips_and_the_environment(counted):
    routes = [
        start(counted, "sleep 60", timeout=0.2),
        start(counted, "echo $SECRET $PWD", with_env=True, cwd="/etc"),
        start(counted, f"grep -q 2 number && exit 125; {_FAILS_FROM_THREE}", good=counted.points[1]),
    ]
    hung, passing, skipping = (ended(counted, route) for route in routes)
    assert (hung["state"], len(hung["steps"])) == ("failed", 1) and "timed out at the good" in hung["message"]
    assert "passes at the bad" in passing["message"] and passing["steps"][0]["output"] == "hunter2 /etc\n"
    assert [step["verdict"] for step in skipping["steps"]] == ["good", "bad", "skipped", "bad"]
    assert "can't be tested" in ended(counted, start(counted, "true", cwd="nowhere"))["message"]
    assert "program wasn't found" in ended(counted, start(counted, "not-installed"))["message"]
    assert skipping["suspects"] == 2 and "skipped" in skipping["message"]


def test_bad_requests_the_limit_and_cancelling(portal, team, counted):
    first, last = counted.points[0], counted.points[-1]
    for fields, field in (
        ({"good": last, "bad": first}, "good"),
        ({"bad": first}, "bad"),
        ({"good": last, "bad": counted.snapshots()[0]["id"]}, "bad"),
        ({"command": " "}, "command"),
    ):
        asked = {"command": "true", "good": first, "bad": last} | fields
        assert refused(counted.post("/bisections", **asked), 400)["field"] == field

    routes = [start(counted, "echo so far; sleep 600") for _ in range(3)]
    refused(counted.post("/bisections", command="true", good=first, bad=last), 429, "bisection_limit")
    eventually(lambda: [step["output"] for step in ok(team.get(routes[0]))["steps"]] == ["so far\n"])
    assert ok(team.get(routes[0]))["steps_left"] == 4
    assert forks(portal) and [each["id"] for each in every(team, "/sessions")] == [counted.id]

    for method, route in (("GET", routes[0]), ("POST", f"{routes[0]}/cancel")):
        refused(portal.client().request(method, route), 401)
        hidden = refused(portal.api.request(method, route), 404)
        assert hidden == refused(portal.api.get(f"/bisections/{uuid4()}"), 404)
        set_role(portal, team, "viewer")
        assert team.request(method, route).status_code == (200 if method == "GET" else 403)
        set_role(portal, team, "owner")
    for route in (*routes, routes[0]):
        assert ok(team.post(f"{route}/cancel"))["state"] == "cancelled"
    eventually(lambda: not forks(portal))


@pytest.mark.slow
def test_it_carries_on_after_a_kill_and_a_restart_and_notices_a_deletion(new_portal):
    portal = new_portal()
    box = counting(portal)
    route = start(box, f"echo began; sleep 1; {_FAILS_FROM_THREE}")

    def testing(count):
        steps = ok(box.api.get(route))["steps"]
        return len(steps) > count or (len(steps) == count and steps[-1]["output"])

    eventually(lambda: testing(1))
    [middle] = [each for each in box.snapshots() if each["id"] == box.points[2]]
    for doomed in (middle["id"], middle["parent"]):
        ok(box.api.delete(f"/snapshots/{doomed}"), 204)
    portal.kill()
    portal.start()
    eventually(lambda: testing(2))
    portal.restart()
    found = ended(box, route)
    assert found["state"] == "found" and found["outcome"]["commands"][0]["command"] == "echo 3 > number"
    assert "It was deleted during the search." in [step["note"] for step in found["steps"]]
    eventually(lambda: not on_node(portal))


def test_forks_get_credentials_only_when_asked(portal, team):
    box = counting(portal, team, upto=2)
    ok(
        team.post("/credentials", json={"name": "a", "secret": "s3cret", "hosts": ["a.test"], "env": "LENT"}),
        201,
    )
    ok(box.post("/grants", credential="a"), 201)
    for wanted in (False, True):
        found = ended(box, start(box, '[ -n "$LENT" ] && [ $(cat number) -lt 2 ]', with_credentials=wanted))
        assert any(step["verdict"] == "good" for step in found["steps"]) == wanted, found
    box.delete()
