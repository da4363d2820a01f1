"""How the timeline's panels find their way through a history. None of it needs a sandbox."""

import re
from datetime import timedelta
from uuid import uuid4

import pytest
from django.utils import timezone

from sandboxes.models import EventKind, Node, Session, State
from sandboxes.replies import Process
from snapshots import neighbours
from snapshots.pages.commands import as_shown, process_tree
from tenants.actions.tenants import create_tenant

pytestmark = pytest.mark.django_db
HTMX = {"HX-Request": "true"}
START = timezone.now() - timedelta(hours=1)


def at(seconds):
    return START + timedelta(seconds=seconds)


@pytest.fixture
def session(client):
    owner = create_tenant("Team")
    client.force_login(owner.user)
    return Session.objects.create(
        tenant=owner.tenant, node=Node.objects.create(), name="one", state=State.PAUSED
    )


def ran(session, start, end, exit_code=0, command=None, source="api"):
    times = {"started_at": at(start), "ended_at": at(end)}
    return session.command_records.create(
        command_id=uuid4(), command=command or f"job-{start}", exit_code=exit_code, source=source, **times
    )


def saved(session, seconds, *authors, trigger="command", **fields):
    ids = [str(author.command_id) for author in authors]
    return session.snapshots.create(
        created_at=at(seconds), trigger=trigger, authors=ids, has_memory=False, **fields
    )


def test_just_before_a_command_holds_its_forerunners_changes_and_none_of_its_own(session):
    first, second, third = ran(session, 0, 1), ran(session, 1.1, 1.2), ran(session, 1.3, 9)
    late = saved(session, 1.15, first)
    own = saved(session, 1.25, second)
    saved(session, 1.4, third, second)
    assert [neighbours.just_before(each) for each in (first, second, third)] == [None, late, own]


def test_just_before_a_command_is_never_on_a_branch_that_was_left_behind(session):
    target, _left = saved(session, 0, trigger="manual"), saved(session, 10, trigger="rewind")
    session.events.create(kind=EventKind.REWOUND, created_at=at(11), snapshot=target.pk)
    assert neighbours.just_before(ran(session, 12, 13)) == target


def test_a_long_command_has_changes_from_its_first_snapshot_to_its_last(session):
    command = ran(session, 0, 130)
    snapshots = [saved(session, seconds, command) for seconds in range(1, 132)]
    saved(session, 140)
    assert neighbours.authored_by(command) == (snapshots[0], snapshots[-1])


def test_a_failure_fills_in_a_bisection_from_when_the_same_command_last_passed(client, session):
    test, home = "make </textarea>", f"/app/sessions/{session.pk}"
    oldest = saved(session, 0)
    ran(session, 5, 6, command=test)
    good = saved(session, 11, ran(session, 10, 11, command="<b>edit"))
    passed = ran(session, 15, 16, command=test)
    bad = saved(session, 21, ran(session, 20, 21), parent=good.pk)
    failed, new = ran(session, 25, 26, 1, test), ran(session, 27, 28, 1)
    saved(session, 30, parent=bad.pk)

    def form(failure):
        return client.get(f"{home}/bisect", {"failed": failure.command_id})

    assert [(form(each).context["good"], form(each).context["bad"]) for each in (failed, new)] == [
        (good, bad),
        (oldest, bad),
    ]
    assert ">make &lt;/textarea&gt;</textarea>" in form(failed).text
    assert "selected>After &lt;b&gt;edit</option>" in form(failed).text
    offers = [
        "Find what broke it" in client.get(f"{home}/commands", {"id": each.command_id}, headers=HTMX).text
        for each in (failed, passed, ran(session, 31, 32, 1, source="python"), ran(session, 1, 2, 1))
    ]
    assert offers == [True, False, False, False]
    other = Session.objects.create(tenant=session.tenant, node=session.node, name="two", state=State.PAUSED)
    assert form(ran(other, 0, 1, 1)).status_code == 404


def test_a_bisection_is_not_filled_in_from_a_branch_that_was_left_behind(client, session):
    oldest = saved(session, 0)
    saved(session, 5, name="Left behind")
    ran(session, 6, 7, command="make")
    session.events.create(
        kind=EventKind.REWOUND, created_at=at(10), snapshot=oldest.pk, details={"to_at": at(0).isoformat()}
    )
    bad, failure = saved(session, 15), ran(session, 20, 21, 1, "make")
    form = client.get(f"/app/sessions/{session.pk}/bisect", {"failed": failure.command_id})
    assert (form.context["good"], form.context["bad"]) == (oldest, bad)


@pytest.mark.parametrize("text", ["make" + "\n" * 30 + "evil", "make" + " " * 999 + "evil", "evil \u202e"])
def test_a_command_that_hides_a_part_is_not_filled_in_and_a_lost_snapshot_is_no_bar(client, session, text):
    saved(session, 0), saved(session, 1, manifest="0" * 64)
    failure = ran(session, 5, 6, 1, text)
    session.command_records.update(terminal="main")
    form = client.get(f"/app/sessions/{session.pk}/bisect", {"failed": failure.command_id})
    assert "></textarea>" in form.text and "evil" not in form.text


@pytest.mark.parametrize(
    ("folder", "offered"),
    [("/my app", "/my app"), ("/a" * 999, ""), ("/\u202eppa", ""), ("/app" + " " * 150 + "/x", "")],
)
def test_a_folder_that_hides_a_part_is_not_filled_in(client, session, monkeypatch, folder, offered):
    monkeypatch.setattr("snapshots.actions.moments.folder_of_terminal", lambda *_: folder)
    saved(session, 0), saved(session, 1)
    failure = ran(session, 5, 6, 1, "make")
    session.command_records.update(terminal="main")
    form = client.get(f"/app/sessions/{session.pk}/bisect", {"failed": failure.command_id})
    assert f'name="cwd" value="{offered}"' in form.text


def test_what_a_backend_lacks_is_dismissed_for_all_its_sessions(client, session):
    def notices(backend):
        made = Session.objects.create(
            tenant=session.tenant, node=session.node, name="two", state=State.PAUSED, backend=backend
        )
        return re.findall(r'data-notice="([^"]+)"', client.get(f"/app/sessions/{made.pk}").text)

    assert notices("gvisor") == notices("gvisor") != notices("namespaces")


def test_a_command_names_those_that_began_before_its_changes_were_read(client, session):
    slow, hasty, alone = ran(session, 0, 1), ran(session, 1.6, 9), ran(session, 20, 21)
    saved(session, 1.01, slow, hasty)
    saved(session, 21.01, alone)

    def shown(record):
        address = f"/app/sessions/{session.pk}/commands"
        return client.get(address, {"id": record.command_id}, headers=HTMX).text.partition("may be by")[2]

    assert hasty.command in shown(slow) and not shown(alone)


def test_steps_reach_each_failure_and_stop_at_the_ends(client, session):
    first, _, last = ran(session, 0, 1, exit_code=1), ran(session, 2, 3), ran(session, 4, 5, exit_code=2)

    def step(**where):
        mark = client.get(f"/app/sessions/{session.pk}/timeline/mark", {"kind": "failure", **where}).json()[
            "mark"
        ]
        return mark and mark["command"]

    assert step(after="end") == step(before=at(4).isoformat()) == first.command
    assert step(before="end") == step(after=at(0).isoformat()) == last.command
    assert step(after=at(4).isoformat()) is None and step(id=uuid4()) is None


def test_automatic_snapshots_do_not_bury_a_named_one(client, session):
    saved(session, 0, trigger="rolling", name="keep me")
    for seconds in range(1, 40):
        saved(session, seconds, trigger="rolling")
    address = f"/app/sessions/{session.pk}/snapshots"
    landmarks, everything = (client.get(address + query, headers=HTMX).text for query in ("", "?show=all"))
    assert "keep me" in landmarks and "Automatic snapshot" not in landmarks
    assert everything.count("Automatic snapshot") == 25 and "show=all" in everything.partition("pager")[2]


def test_saving_can_be_changed_and_its_troubles_are_told(client, session):
    address = f"/app/sessions/{session.pk}"
    refused = client.post(f"{address}/snapshots/settings", {"snapshot_interval": "soon"}, headers=HTMX)
    assert refused.status_code == 400 and "snapshot_interval" in refused.text
    client.post(f"{address}/snapshots/settings", {"snapshot_interval": " 30 "}, headers=HTMX)
    details = client.get(f"{address}/details", headers=HTMX).text
    assert "Every 30 s" in details and "Not recorded" in details

    Session.objects.update(state=State.RUNNING)
    assert "less often" not in client.get(f"{address}/status").text
    Session.objects.update(state=State.PAUSED, memory_stall_ms=2000)
    assert "less often" not in client.get(f"{address}/status").text
    Session.objects.update(state=State.RUNNING)
    assert "less often:</strong> every 100 s" in client.get(f"{address}/status").text
    Session.objects.update(snapshot_problem="The disk is full.")
    assert "Snapshots are behind.</strong> The disk is full." in client.get(f"{address}/status").text


def test_output_reads_as_a_terminal_left_it():
    assert as_shown("\x1b]0;title\x07\x1b[1;31mred\x1b[0m\r\n10%\r100%\r\nend") == "red\n100%\nend"


def test_a_loop_of_parents_hides_no_process():
    parents = {5: 1, 2: 3, 3: 2, 7: 7, 6: 5}
    found = process_tree([Process(pid, parent, "", "", "", 0, 0) for pid, parent in parents.items()])
    assert [(process.pid, depth) for process, depth in found] == [(5, 0), (6, 1), (2, 0), (3, 1), (7, 0)]


def test_the_last_change_before_a_failure_is_not_a_cache(session):
    edit = saved(session, 0, changed={"files": 1, "added": 1, "removed": 0})
    cache = saved(session, 1, parent=edit.pk, changed={"files": 3, "added": 0, "removed": 0})
    assert neighbours.last_change(saved(session, 2, trigger="rolling", parent=cache.pk)) == edit
