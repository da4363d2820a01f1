"""A sandbox's life through the Python SDK, and what it is as a session."""

import pytest
from e2b import Sandbox, SandboxException, SandboxQuery, SandboxState, Template, TimeoutException, Volume

from tests.e2b_api.driving import as_session
from tests.sandboxes.driving import Box, every, need_both, require, sql
from tests.support import eventually

COUNTER = (
    "(for n in $(seq 99999); do echo $n > /tmp/n; sleep 0.05; done) >/dev/null 2>&1 & echo $! > /tmp/pid"
)
ALIVE = "kill -0 $(cat /tmp/pid) 2>/dev/null && echo alive || true"


def test_a_sandbox_is_a_session_with_a_timeline_that_can_be_rewound(portal, team):
    native = Box.create(portal, team)
    sandbox = Sandbox.create(metadata={"a b": "c&d=é%20"})
    box = as_session(portal, sandbox, team)
    sandbox.files.write("notes", "one")
    before = box.snapshot(memory=False)
    sandbox.commands.run("echo two > notes")
    assert box.changes(**{"from": before["id"]}) == {"/home/user/notes": "modified"}
    eventually(lambda: "echo two > notes" in [each["command"] for each in box.history()])
    box.rewind(before["id"])
    assert sandbox.files.read("notes") == "one"
    assert all(each["key"] for each in every(team, "/audit", action="command.started"))
    assert eventually(sandbox.get_metrics)[-1].mem_used > 0

    for query in (None, SandboxQuery(metadata={"a b": "c&d=é%20"}, state=[SandboxState.RUNNING])):
        assert [each.sandbox_id for each in Sandbox.list(query).next_items()] == [box.id]
    assert Sandbox.list(SandboxQuery(metadata={"a b": "c"})).next_items() == []
    assert not Sandbox.kill(native.id) and not native.gone
    waiting = sandbox.commands.run("sleep 99", background=True)
    assert sandbox.kill() and box.gone
    with pytest.raises(TimeoutException, match="killed"):
        waiting.wait()
    assert not sandbox.is_running()


def test_pauses_forks_and_snapshots_keep_processes(portal, team):
    sandbox = Sandbox.create(envs={"KEPT": "yes"})
    Box(portal, team.get(f"/sessions/{sandbox.sandbox_id}").json()).keeping_memory()
    sandbox.commands.run(COUNTER)
    assert sandbox.pause() and not sandbox.pause() and not sandbox.is_running()
    with pytest.raises(SandboxException):
        sandbox.commands.run("true")
    (fork,) = sandbox.connect().fork()
    snapshot = sandbox.create_snapshot(name="Warm start")
    pages = Sandbox.list(limit=1)
    assert [pages.next_items()[0].sandbox_id for _ in range(2)] == [fork.sandbox_id, sandbox.sandbox_id]
    assert not pages.has_next
    sandbox.kill()
    heir = Sandbox.create("Warm start")
    assert Sandbox.delete_snapshot(snapshot.snapshot_id)
    for each in (fork, heir):
        assert each.commands.run(f"{ALIVE}; echo $KEPT; touch mine").stdout == "alive\nyes\n"
    fork.pause(keep_memory=False)
    assert fork.connect().commands.run(f"{ALIVE}; ls").stdout == "mine\n"


def test_a_deadline_kills_or_pauses_but_spares_what_a_person_paused(portal, team):
    doomed, kept = Sandbox.create(), Sandbox.create()
    dozing = Sandbox.create(lifecycle={"on_timeout": "pause", "auto_resume": True})
    ends = doomed.get_info().end_at
    assert doomed.connect(timeout=5).get_info().end_at == ends < doomed.connect(timeout=900).get_info().end_at
    as_session(portal, kept, team).pause()
    sql(
        portal,
        "UPDATE e2b_api_sandbox SET deadline = '2020-01-01' WHERE session_id = ?",
        kept.sandbox_id.replace("-", ""),
    )
    for each in (doomed, dozing):
        each.set_timeout(0)
    eventually(lambda: as_session(portal, doomed, team).gone)
    eventually(lambda: dozing.get_info().state == SandboxState.PAUSED)
    assert dozing.commands.run("echo awake").stdout == "awake\n"
    eventually(lambda: kept.get_info().end_at.year > 2020)
    as_session(portal, kept, team).resume()
    assert kept.is_running()


def test_a_session_that_dozed_off_still_runs_for_the_sdk(portal, team):
    sandbox = Sandbox.create()
    box = as_session(portal, sandbox, team)
    team.patch(box.url, json={"idle_timeout": 1})
    box.becomes("paused")
    assert (sandbox.is_running(), sandbox.get_info().state) == (True, SandboxState.RUNNING)
    assert sandbox.commands.run("echo awake").stdout == "awake\n"
    box.becomes("paused")
    assert box.pause()["pause_reason"] == "requested"
    assert not sandbox.is_running()


def test_a_snapshots_name_replaces_the_earlier_one_and_hides_no_template(team):
    with Sandbox.create() as sandbox:
        sandbox.pause(keep_memory=False)
        for _ in range(2):
            made = sandbox.create_snapshot(name="team/last")
        with pytest.raises(SandboxException, match="A template has that name"):
            sandbox.create_snapshot(name="base")
    assert [each.snapshot_id for each in Sandbox.list_snapshots().next_items()] == [made.snapshot_id]
    assert Sandbox.delete_snapshot(made.snapshot_id) and not Sandbox.delete_snapshot("team/last")


@pytest.mark.parametrize(
    ("attempt", "said"),
    [
        (lambda: Volume.create("disk"), "doesn't serve volumes"),
        (lambda: Template.build(Template().from_template("base"), "mine"), "template builds"),
        (lambda: Sandbox.create("absent"), "No such template"),
        (lambda: Sandbox.create(network={"egress_proxy": {"address": "p.mock.test:1"}}), "egressProxy"),
        (lambda: Sandbox.create(network={"deny_out": ["203.0.113.0/24"]}), "denyOut"),
    ],
)
def test_what_is_not_served_says_so(attempt, said):
    with pytest.raises(Exception, match=said):
        attempt()


def test_a_snapshot_from_a_backend_below_the_minimum_gives_its_files_on_a_stronger_one(portal, team):
    need_both(team)
    sandbox = Sandbox.create()
    sandbox.files.write("mine", "work")
    with_memory = sandbox.create_snapshot().snapshot_id
    box = Box(portal, team.get(f"/sessions/{sandbox.sandbox_id}").json(), team)
    assert box.post("/move", backend="namespaces").is_success
    files_only = sandbox.create_snapshot().snapshot_id
    assert team.get(f"/templates/{with_memory}").json()["memory_backend"] == "gvisor"
    [lost] = Box.create(portal, team, template=with_memory, backend="namespaces").events("processes_lost")
    assert "saved on the gvisor backend" in lost["message"]

    require(team, "user_kernel")
    heir = Sandbox.create(files_only)
    assert heir.files.read("mine") == "work"
    assert team.get(f"/sessions/{heir.sandbox_id}").json()["backend"] == "gvisor"
    require(team, "vm")
    with pytest.raises(SandboxException, match="To get its files"):
        Sandbox.create(with_memory)
