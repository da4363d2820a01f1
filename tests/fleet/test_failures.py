"""Nodes that are lost or cut off, and a store that is down."""

import os
import signal

from tests.fleet.driving import answered, pinned, runs_elsewhere
from tests.sandboxes.driving import Box, ok, refused
from tests.support import eventually, processes


def test_a_lost_nodes_session_goes_on_from_its_last_snapshot(fleet):
    box = Box.create(fleet, snapshot_interval=0).keeping_memory()
    node = fleet.node_of(box)
    box.sh("echo saved | tee file > /tmp/memory")
    point = box.snapshot()
    box.sh("echo unsaved > file")
    node.lose_power()
    runs_elsewhere(box, node)
    assert box.sh("cat file /tmp/memory") == "saved\nsaved\n"
    [event] = box.events("files_lost")
    assert (
        event["snapshot"] == point["id"]
        and f"{event['details']['lost_seconds']} s of work" in event["message"]
    )
    assert node.described["state"] == "lost"

    node.start()
    [rescued] = eventually(lambda: box.snapshots(trigger="rescue"))
    assert ok(fleet.api.get(f"/snapshots/{rescued['id']}/files", params={"path": "file"})) == b"unsaved\n"
    eventually(lambda: not node.holds())


def test_a_cut_off_node_freezes_first_and_its_unsaved_files_become_a_branch(fleet):
    box = Box.create(fleet, snapshot_interval=0).keeping_memory()
    node = fleet.node_of(box)
    box.start("while true; do date +%s.%N >> ticks; sleep 0.05; done")
    point = box.snapshot()
    box.write("unsaved", b"precious")
    node.cable.cut()
    runs_elsewhere(box, node)
    assert not box.has("unsaved")

    node.cable.mend()
    [rescued] = eventually(lambda: box.snapshots(trigger="rescue"))
    assert (rescued["parent"], ok(box.get())["head"]) == (point["id"], point["id"])
    [left_behind] = ok(box.get("/timeline"))["abandoned"]
    assert left_behind["from"] < rescued["created_at"] <= left_behind["to"]
    assert box.events("files_rescued")[0]["snapshot"] == rescued["id"]
    eventually(lambda: not node.holds())
    assert not box.has("unsaved")
    here = set(box.read("ticks").split())
    box.rewind(rescued["id"])
    there = set(box.read("ticks").split())
    assert max(map(float, there - here)) < min(map(float, here - there))
    assert box.read("unsaved") == b"precious"


def test_with_nowhere_to_go_a_session_waits_for_its_node_and_loses_nothing(fleet):
    box, node = pinned(fleet, snapshot_interval=0), fleet.nodes[0]
    box.sh("echo unsaved > /tmp/memory")
    node.cable.cut()
    eventually(lambda: node.described["state"] == "lost")
    eventually(lambda: all(fleet.reached_by(portal) == 1 for portal in fleet.portals))
    refused(box.post("/commands", command="true"), 503, "node_away")
    node.cable.mend()
    assert ok(answered(lambda: box.post("/commands", command="cat /tmp/memory")))["stdout"] == "unsaved\n"
    assert [event["kind"] for event in box.events()] == ["created"]


def test_an_outage_of_every_portal_moves_nothing(fleet):
    boxes = [Box.create(fleet, snapshot_interval=0) for _ in range(3)]
    for box in boxes:
        box.sh("echo unsaved > /tmp/memory")
    for portal in fleet.portals:
        portal.kill()
    eventually(lambda: not fleet.sql("SELECT 1 FROM sandboxes_node WHERE leased_until > now()"))
    fleet.heal()
    for box in boxes:
        assert box.sh("cat /tmp/memory") == "unsaved\n" and not box.events("files_lost")


def test_while_the_store_is_down_sessions_run_on_and_a_pause_discards_nothing(fleet):
    box = Box.create(fleet, snapshot_interval=1).keeping_memory()
    box.sh("echo before > /tmp/memory")
    box.snapshot()
    fleet.s3.kill()
    box.sh("echo during > file")
    problem = eventually(lambda: ok(box.get())["rolling"]["problem"])
    assert "store could not be reached" in problem and fleet.s3.endpoint not in problem
    refused(box.post("/pause"), 503, "store_error")
    assert box.sh("cat /tmp/memory file") == "before\nduring\n"
    assert fleet.metrics(fleet.portals[0])["space_sessions_behind",] == 1

    fleet.s3.start()
    eventually(lambda: ok(box.get())["rolling"]["problem"] is None, 120)
    box.pause()
    assert box.sh("cat /tmp/memory file") == "before\nduring\n"


def test_a_deleted_tenant_leaves_nothing_even_on_a_node_that_was_away(fleet):
    team = fleet.new_tenant("Leaving")
    box = Box.create(fleet, team)
    box.snapshot()
    (node := fleet.node_of(box)).cable.cut()
    ok(team.post("/tenant/delete", json={"confirm": "Leaving"}), 204)
    eventually(lambda: not fleet.sql("SELECT 1 FROM tenants_tenant WHERE id = ?", team.tenant_id), 120)
    assert not fleet.s3.keys(f"portal/vaults/tenant-{team.tenant_id}")
    node.cable.mend()
    eventually(lambda: not node.holds())


def test_a_revoked_key_also_clears_what_a_lost_node_kept(fleet):
    team = fleet.new_tenant()
    box = Box.create(fleet, team, snapshot_interval=0)
    box.write("unsaved", b"plain")
    (node := fleet.node_of(box)).cable.cut()
    runs_elsewhere(box, node)
    ok(team.post("/encryption-key/revoke"))
    node.cable.mend()
    eventually(lambda: not node.holds())
    assert not fleet.sql("SELECT 1 FROM sandboxes_stray")


def test_an_agent_that_hangs_is_replaced_and_its_sessions_keep_their_memory(fleet):
    box, node = pinned(fleet, snapshot_interval=0), fleet.nodes[0]
    box.sh("echo unsaved > /tmp/memory")
    [agent] = processes.children(node.process.pid)
    os.kill(agent, signal.SIGSTOP)
    eventually(lambda: not processes.is_alive(agent))
    assert ok(answered(lambda: box.post("/commands", command="cat /tmp/memory")))["stdout"] == "unsaved\n"


def test_no_session_is_given_up_while_the_store_could_not_start_it(fleet):
    box = Box.create(fleet, snapshot_interval=0)
    box.sh("echo unsaved > /tmp/memory")
    fleet.s3.kill()
    (node := fleet.node_of(box)).cable.cut()
    eventually(lambda: f"Session {box.id} could not be started again: The store" in fleet.log, 120)
    node.cable.mend()
    assert ok(answered(lambda: box.post("/commands", command="cat /tmp/memory")))["stdout"] == "unsaved\n"
    assert not box.events("files_lost")
