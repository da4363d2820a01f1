"""The REST API and the pages, over a real store and with no sandbox."""

import html
import random
import re
import time
from datetime import timedelta
from uuid import uuid4

import pytest

from sandboxes import vaults
from sandboxes.models import EventKind, Node, Session, State
from snapshots.comparing import review
from snapshots.models import Snapshot, Trigger
from space_runtime.store import Vault
from tenants.actions.tenants import create_tenant
from tenants.models import Member
from tests.diffs.trees import Link, Mode, store_tree
from tests.runtime.store.test_files_and_changes import git_apply

pytestmark = pytest.mark.django_db

CODE = b"".join(b"value_%d = compute(%d)\n" % (number, number) for number in range(40))
PNG = b"\x89PNG\r\n\x1a\n\0"


class Story:
    """A paused session, whose files a test sets."""

    def __init__(self, client, tenant, node):
        self.client = client
        self.session = Session.objects.create(tenant=tenant, node=node, name="one", state=State.PAUSED)

    def becomes(self, files, trigger=Trigger.MANUAL, **fields):
        session = self.session
        placed = {
            path if path.startswith("/") else f"/home/user/{path}": data for path, data in files.items()
        }
        session.tree = store_tree(vaults.tenant_vault(session.tenant), placed | {"/home/user/.keep": b""})
        snapshot = Snapshot.objects.create(
            session=session,
            tree=session.tree,
            trigger=trigger,
            has_memory=False,
            parent=session.head,
            **fields,
        )
        session.head = snapshot.pk
        session.save()
        return snapshot

    def goes(self, before, after):
        self.becomes(before)
        self.session.first_tree = self.session.tree
        self.becomes(after)

    def api(self, part="", status=200, **fields):
        reply = self.client.get(f"/api/v1/sessions/{self.session.pk}/comparison{part}", fields)
        assert reply.status_code == status, reply.text
        return b"".join(reply.streaming_content) if reply.streaming else reply.json()

    def names(self, **fields):
        return [each["path"].removeprefix("/home/user/") for each in self.api(**fields)["results"]]

    def page(self, address, **fields):
        address = address if address.startswith("/") else f"/app/sessions/{self.session.pk}/{address}"
        reply = self.client.get(address, fields, headers={"HX-Request": "true"})
        assert reply.status_code == 200, reply.text
        return reply.text


@pytest.fixture
def new_story(client):
    create_tenant("Team")
    member, node = Member.objects.get(), Node.objects.create(name="away")
    client.force_login(member.user)
    return lambda: Story(client, member.tenant, node)


@pytest.fixture
def story(new_story):
    return new_story()


@pytest.fixture
def reads(monkeypatch):
    addresses, real = [], Vault._read
    monkeypatch.setattr(
        Vault, "_read", lambda self, address: addresses.append(address) or real(self, address)
    )
    return addresses


def address_before(text, words):
    return html.unescape(re.search(rf'hx-get="([^"]*)"[^>]*>{words}', text)[1])


def test_the_list_counts_lines_and_knows_renames_modes_and_links(story):
    edited = CODE.replace(b"compute(7)", b"guess(7)")
    story.goes(
        {"a.py": CODE, "gone": b"1\n2\n", "run": b"x\n", "link": Link(b"a")},
        {"b.py": edited, "data": b"\0", "run": Mode(0o755, b"x\n"), "link": Link(b"b")},
    )
    assert [
        (each["change"], each["old_path"], each["added"], each["removed"]) for each in story.api()["results"]
    ] == [
        ("renamed", "/home/user/a.py", 1, 1),
        ("added", None, None, None),
        ("deleted", None, 0, 2),
        ("modified", None, 1, 1),
        ("modified", None, 0, 0),
    ]
    (hunk,) = story.api("/file", path="b.py", old_path="a.py", lines_around=0)["hunks"]
    assert [(line["sign"], line["text"]) for line in hunk["lines"]] == [
        ("-", "value_7 = compute(7)"),
        ("+", "value_7 = guess(7)"),
    ]
    notes = [story.api("/file", path=path)["notes"] for path in ("run", "link", "data")]
    assert notes == [["Its mode went from 644 to 755."], ["A symbolic link."], ["This file isn't text."]]
    assert story.api("/file", 404, path=".keep")["error"]["code"] == "unchanged"
    assert story.api("", 400, to="soon")["error"]["message"].startswith("to: ")


@pytest.mark.parametrize(
    ("after", "note", "lines"),
    [
        ("é\r\nb\r\n".encode(), "Only the line endings changed from LF to CRLF.", []),
        ("é\nb\n".encode("utf-8-sig"), "Only the encoding changed from UTF-8 to UTF-8 with BOM.", []),
        ("é\nb\n".encode("latin-1"), "Only the encoding changed from UTF-8 to Latin-1.", []),
        ("é\nb\r\n".encode(), "Only the line endings changed from LF to mixed.", ["é", "b", "b"]),
        (
            "é\r\nç\r\n".encode("utf-16"),
            "The encoding changed from UTF-8 to UTF-16LE with BOM, "
            "and the line endings changed from LF to CRLF.",
            ["é", "b", "ç"],
        ),
    ],
)
def test_a_change_of_form_is_told_once(story, after, note, lines):
    story.goes({"f": "é\nb\n".encode()}, {"f": after})
    found = story.api("/file", path="f")
    assert found["notes"] == [note]
    assert [line["text"] for hunk in found["hunks"] for line in hunk["lines"]] == lines


def test_50_000_dependencies_hide_nothing_and_cost_nothing_until_asked_for(story, reads, monkeypatch):
    noise = {f"app/node_modules/p{number % 500}/{number}.js": b"x" for number in range(50_000)}
    noise |= dict.fromkeys(("/etc/a", ".bash_history", ".cache/a", "app/.git/HEAD", "app/x.pyc"), b"y")
    story.goes({}, noise | {"app/a.js": b"1", "app/z.js": b"2", "notes": b"3"})
    reads.clear()
    assert story.names() == ["app/a.js", "app/z.js", "notes"]
    assert "node_modules" not in story.page("compare")
    assert len(reads) < 60
    assert [(fold["path"], fold["kind"], fold["count"]) for fold in story.api("/folded")["results"]] == [
        ("/etc", "system", 1),
        ("/home/user/.bash_history", "system", 1),
        ("/home/user/.cache", "caches", 1),
        ("/home/user/app/.git", "version_control", 1),
        ("/home/user/app/node_modules", "dependencies", 50_000),
        ("/home/user/app/x.pyc", "caches", 1),
    ]
    assert len(story.names(path="app/node_modules/p7")) == 100
    assert story.names(path="/etc") == story.names(fold="false", limit=1) == ["/etc/a"]


def test_one_files_diff_reads_as_little_among_50_000_as_among_500(new_story, reads):
    costs = []
    for count in (500, 50_000):
        story, files = new_story(), {f"src/{number}.py": b"x\n" for number in range(count)}
        story.goes(files, files | {"src/77.py": b"y\n"})
        reads.clear()
        assert story.names() == ["src/77.py"] and story.api("/file", path="src/77.py")["added"] == 1
        costs.append(len(reads))
    assert costs[1] <= 2 * costs[0]


def test_two_sessions_are_compared_as_they_are_now(story, new_story):
    story.becomes({"both": b"1", "mine": b"2"})
    (other := new_story()).becomes({"both": b"1", "theirs": b"3"})
    found = story.api(**{"with": other.session.pk})["results"]
    assert [(each["change"], each["path"]) for each in found] == [
        ("deleted", "/home/user/mine"),
        ("added", "/home/user/theirs"),
    ]
    assert "theirs" in story.page("compare", **{"with": other.session.pk})


def test_a_pin_keeps_the_present_still_for_its_own_session_and_a_while(story, new_story, monkeypatch):
    story.goes({}, {"first": b"1"})
    pin = story.api()["pin"]
    story.becomes({"second": b"2"})
    (other := new_story()).goes({}, {"other": b"3"})
    assert (story.names(pin=pin), story.names(pin=pin + "x")) == (["first"], ["second"])
    assert other.names(pin=pin) == ["other"]
    later = time.time() + 601
    monkeypatch.setattr(time, "time", lambda: later)
    assert story.names(pin=pin) == ["second"]


def test_git_applies_a_projects_patch_with_binary_files_both_ways(story, tmp_path):
    noise = random.Random(1).randbytes(5000)
    before = {"a.py": CODE, "logo": PNG, "gone": b"\0old", "wide": "é\n".encode("utf-16"), "x": b"\0kept"}
    after = {"a.py": CODE + b"\xe9\r\n", "logo": PNG + noise, "new": b"\0", "wide": b"", "y": b"\0kept"}
    outside = {"elsewhere": b"1", "app/node_modules/x": b"2"}
    story.goes(
        *(
            {f"app/{name}": data for name, data in side.items()} | more
            for side, more in ((before, {}), (after, outside))
        )
    )
    for name, data in before.items():
        (tmp_path / name).write_bytes(data)
    for ends, expected in (({}, after), ({"from": "now", "to": "creation"}, before)):
        git_apply(tmp_path, story.api("/patch", root="~/app/", **ends))
        assert {path.name: path.read_bytes() for path in tmp_path.iterdir()} == expected
    plain = story.api("/patch", root="app", binary="false", fold="false")
    assert b"# Binary file modified: logo" in plain and b"+++ b/node_modules/x" in plain
    assert "root: " in story.api("/patch", 400, root="app", path="elsewhere")["error"]["message"]


def test_images_come_from_their_own_side_and_svg_is_only_text(story):
    story.goes({"a.txt": PNG + b"old"}, {"a.txt": PNG + b"new", "b.png": b"<svg onload='x'/>"})
    assert story.api("/file", path="a.txt")["images"] == ["old", "new"]
    assert [story.api("/image", path="a.txt", side=side)[-3:] for side in ("old", "new")] == [b"old", b"new"]
    assert story.api("/image", 415, path="b.png")["error"]["code"] == "not_an_image"
    assert "&lt;svg" in story.page("compare/file", path="b.png")


def test_a_changed_word_is_marked_beside_the_line_that_it_replaces(story):
    story.goes({"f": b"total = price * count\n"}, {"f": b"# unrelated\ntotal = price * amount\n"})
    rows = story.page("compare/file", path="f", view="split").split("<tr")
    assert "gap" in rows[2] and "unrelated" in rows[2]
    assert (
        re.findall("<mark>(.*?)</mark>", "".join(rows))
        == re.findall("<mark>(.*?)</mark>", rows[3])
        == ["count", "amount"]
    )


def test_a_long_diff_comes_in_bounded_parts_that_add_up(story):
    lines = [f"line-{number}" + "a\x01" * 900 * (number < 30) for number in range(2500)]
    story.goes({}, {"f": "\n".join(lines).encode()})
    seen = re.findall(r"line-(\d+)", text := story.page("compare/file", path="f"))
    while "Show more lines" in text:
        assert len(text) < 1_000_000
        seen += re.findall(r"line-(\d+)", text := story.page(address_before(text, "Show more lines")))
    assert seen == [str(number) for number in range(2500)]


def test_past_the_counting_budget_files_are_still_listed(story, monkeypatch):
    monkeypatch.setattr(review, "COUNTED_BYTES", 3)
    story.goes({}, {"a": b"1\n", "b": b"2\n"})
    assert [each["added"] for each in story.api()["results"]] == [1, None]


def test_the_panel_starts_from_the_latest_manual_snapshot_that_no_rewind_undid(story):
    story.becomes({"precious": b"1"})
    after = story.becomes({}, Trigger.COMMAND)
    story.becomes({}, Trigger.ROLLING)
    assert re.search(r"precious.*Deleted", story.page("changes"), re.DOTALL)
    story.becomes({"later": b"2"})
    assert "No changes" in story.page("changes")
    story.becomes({}, Trigger.REWIND)
    story.session.events.create(kind=EventKind.REWOUND, snapshot=after.pk)
    assert "precious" in (text := story.page("changes")) and "later" not in text


def test_authors_leave_out_what_a_rewind_undid(story):
    def run(command):
        record = story.session.command_records.create(
            command_id=uuid4(), command=command, started_at=story.becomes({}).created_at
        )
        return story.becomes({command: b"1"}, Trigger.COMMAND, authors=[str(record.command_id)])

    first, second, _ = run("first"), run("second"), run("undone")
    story.session.head = second.pk
    run("last")
    for fields, expected in (
        ({}, ["first", "second", "last"]),
        ({"from": first.pk, "to": second.pk}, ["second"]),
        ({"from": "now", "to": second.pk}, ["last"]),
    ):
        assert [each["command"] for each in story.api("/commands", **fields)["results"]] == expected


def test_the_picker_finds_one_of_10_080_snapshots(story, django_assert_max_num_queries):
    snapshots = Snapshot.objects.bulk_create(
        Snapshot(
            session=story.session,
            created_at=story.session.created_at + timedelta(minutes=number),
            name="" if number % 500 else f"milestone {number}",
            has_memory=False,
        )
        for number in range(1, 10_081)
    )

    def offered(text):
        return re.findall(r'href="[^"]*from=([0-9a-f-]{36})', text)

    with django_assert_max_num_queries(10):
        first = story.page("compare/pick")
    second = story.page(address_before(first, "Older"))
    assert offered(first + second) == [str(each.pk) for each in snapshots[:-61:-1]]
    assert offered(story.page("compare/pick", among="all", search="STONE 9500")) == [str(snapshots[9499].pk)]
    at = snapshots[77].created_at.isoformat()
    assert offered(story.page("compare/pick", among="all", before=at))[0] == str(snapshots[77].pk)
    assert len(offered(story.page("compare/pick", among="chosen"))) == 20
