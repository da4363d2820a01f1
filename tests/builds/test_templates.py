"""Templates from commands and from snapshots."""

import pytest

from tests.builds.driving import build, ended
from tests.sandboxes.driving import Box, every, ok, refused
from tests.support import eventually
from tests.support.mocks import Mock


def test_commands_make_a_template_that_sessions_start_from(portal, new_box):
    made = build(
        portal.api,
        name="Tools",
        commands=[
            "sudo mkdir /opt/tool; sudo rm /usr/bin/tree",
            'echo "built with ${#TOKEN}" | tee made.txt',
        ],
        env={"TOKEN": "build-s3cret"},
    )
    assert (made["state"], made["name"]) == ("ready", "tools"), made
    assert "built with 12\n" in made["log"]
    box = new_box(template="tools")
    assert box.details["template_digest"] == made["digest"]
    assert (
        box.sh("cat made.txt; ls -d /opt/tool; command -v tree; echo $TOKEN")
        == "built with 12\n/opt/tool\n\n"
    )
    box.write("made.txt", b"mine")
    assert box.changes() == {"/home/user/made.txt": "modified"}

    newer = build(
        portal.api, name="tools", base="tools", commands=["echo again >> made.txt; truncate -s 1T sparse"]
    )
    assert newer["digest"] != made["digest"]
    assert new_box(template="tools", one_off=True).sh("cat made.txt") == "built with 12\nagain\n"
    assert new_box(template=made["digest"]).read("made.txt") == b"built with 12\n"
    assert (
        refused(portal.new_tenant().post("/sessions", json={"template": made["id"]}), 400)["field"]
        == "template"
    )


def test_a_snapshot_makes_a_template_that_is_named_by_its_content(portal, box, new_box):
    box.write("kept", b"from a snapshot")
    snapshot = box.snapshot(memory=False)["id"]
    one, other = (build(portal.api, name=name, snapshot=snapshot) for name in ("one", "other"))
    assert one["digest"] == other["digest"]
    box.delete()
    assert new_box(template="one").read("kept") == b"from a snapshot"


def test_a_failed_build_says_why(portal):
    failed = build(portal.api, name="broken", commands=["true", "echo why >&2; false; true", "touch never"])
    assert failed["state"] == "failed"
    assert "Command 2 of 3 failed, with exit code 1" in failed["message"]
    assert "why\n" in failed["log"] and "never" not in failed["log"]
    refused(portal.api.post("/sessions", json={"template": "broken"}), 409, "template_failed")


def test_a_build_shows_its_log_live_obeys_the_network_rules_and_can_be_cancelled(portal):
    api = portal.new_tenant()
    with Mock() as allowed, Mock(name="other") as other:
        commands = [f"curl -fsS {allowed.url}; curl -fsS {other.url} || echo; echo wait''ing; sleep 999"]
        body = {"name": "slow", "commands": commands, "egress": {"allow": [allowed.place]}}
        route = f"/templates/{ok(api.post('/templates', json=body), 201)['id']}"
        eventually(lambda: "waiting" in ok(api.get(f"{route}/log"))["text"])
    assert (len(allowed.seen), other.seen) == (1, [])
    assert every(api, "/sessions") == []
    refused(
        api.post("/sessions", json={"template": "slow", "wait_for_template": False}), 409, "template_building"
    )
    ok(api.delete(route), 204)
    assert build(api, name="next", commands=["true"])["state"] == "ready"


@pytest.mark.parametrize(
    ("body", "field"),
    [
        ({"name": "base", "commands": ["true"]}, "name"),
        ({"name": "a"}, "commands"),
        ({"name": "a", "base": "absent", "commands": ["true"]}, "base"),
        ({"name": "a", "image": "debian:12"}, "image"),
        ({"name": "a", "image": "r.mock.test/../x"}, "image"),
    ],
)
def test_bad_requests_name_their_field(portal, body, field):
    assert refused(portal.api.post("/templates", json=body), 400)["field"] == field


@pytest.mark.slow
def test_a_build_outlives_a_restart_and_a_deleted_template_stays_for_its_snapshots(new_portal):
    portal = new_portal(env={"SPACE_STORE_GRACE": "1"})
    commands = ["head -c 20M /dev/urandom > big; sha256sum big > sum; echo wait''ing; sleep 3"]
    started = portal.api.post("/templates", json={"name": "big", "commands": commands})
    eventually(lambda: "waiting" in portal.api.get(f"/templates/{started.json()['id']}/log").text)
    made = ended(portal.restart().api, started)
    assert (made["state"], "starts again" in made["log"]) == ("ready", True)

    def stored():
        return sum(each.stat().st_size for each in portal.data_dir.glob("store/vaults/tenant-*/packs/**/*"))

    box, decoy = Box.create(portal, template="big", snapshot_interval=0), Box.create(portal)
    first = box.snapshot(memory=False)
    decoy.sh("head -c 40M /dev/urandom > junk")
    decoy.snapshot(memory=False)
    box.sh("rm big")
    ok(portal.api.delete(f"/templates/{made['id']}"), 204)
    decoy.delete()
    eventually(lambda: stored() < 40 * 2**20, 120, 1)
    assert portal.command("store", "check").returncode == 0
    box.rewind(first["id"])
    assert box.sh("sha256sum -c sum") == "big: OK\n"
