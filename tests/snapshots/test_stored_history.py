"""A file's history and the store check, over a real store and no sandbox."""

from functools import partial
from itertools import pairwise
from uuid import uuid4

import pytest
from django.utils import timezone

from sandboxes import vaults
from sandboxes.models import Node, Session, State
from snapshots.actions import file_history, restoring
from snapshots.actions.bisecting import choosing, searches
from snapshots.actions.history import commands_of
from snapshots.models import Snapshot, Verdict
from space_portal import store_check
from space_runtime.layer import capture_folder
from space_runtime.store import Manifest, PathError, open_store
from space_runtime.store.entries import Entry, EntryType
from space_runtime.store.restoring import steps
from tenants import keys
from tenants.actions.tenants import create_tenant
from tenants.errors import Conflict
from tests.snapshots.filling import MINUTE, fill_history
from tests.support.damage import flip, packs_of

WEEK = 10_080


class Shelf:
    """A paused session, and a way to store things for it that tells their pack."""

    def __init__(self, folder):
        self.folder, self.store = folder, open_store(folder / "store")
        self.member = create_tenant("Ours")
        self.vault = vaults.tenant_vault(self.member.tenant)
        self.template, self.template_pack = self.tree("bin/tool", "tool", self.store.public_vault())
        self.node = Node.objects.create(name="away")
        self.session = self.add_session()

    def add_session(self, **fields):
        shared = {"node": self.node, "state": State.PAUSED, "template_address": self.template}
        return Session.objects.create(tenant=self.member.tenant, name="work", **shared, **fields)

    def put(self, write, vault=None):
        earlier = set(packs_of(self.folder))
        with (vault or self.vault).writer() as writer:
            address = write(writer)
            writer.commit()
        [pack] = set(packs_of(self.folder)) - earlier
        return address, pack

    def tree(self, path, text, vault=None):
        (file := (root := self.folder / uuid4().hex) / path).parent.mkdir(parents=True)
        file.write_text(text + "".join(uuid4().hex for _ in range(400)))
        return self.put(lambda writer: capture_folder(writer, root), vault)

    def manifest(self, tree):
        return self.put(lambda writer: writer.put_manifest(Manifest(tree, self.template)))[0]

    def check(self, capsys):
        return store_check.run(), capsys.readouterr().out


def bare_week(session, trees=lambda number: "0" * 64):
    """Only the rows of snapshots, which is much quicker than a whole history."""
    began, ids = timezone.now() - WEEK * MINUTE, [None, *(uuid4() for _ in range(WEEK))]
    rows = Snapshot.objects.bulk_create(
        Snapshot(pk, session.pk, parent, created_at=began + at * MINUTE, tree=trees(at), has_memory=True)
        for at, (parent, pk) in enumerate(pairwise(ids))
    )
    Session.objects.filter(pk=session.pk).update(head=ids[-1], created_at=began - WEEK * MINUTE)
    return rows


@pytest.fixture
def shelf(db, settings, tmp_path):
    settings.SPACE_STORE = tmp_path / "store"
    return Shelf(tmp_path)


def test_a_week_is_searched_in_bounded_pages(shelf, client, django_assert_max_num_queries, monkeypatch):
    monkeypatch.setattr(file_history, "SEARCH_SECONDS", 600)
    session = shelf.session
    trees = [shelf.tree("home/user/file", text)[0] for text in ("one", "two")]
    rows = bare_week(session, lambda number: trees[number >= 5000])
    client.force_login(shelf.member.user)

    pages, url = [], f"/api/v1/sessions/{session.pk}/files/history?path=file"
    while url:
        with django_assert_max_num_queries(14):
            page = client.get(url).json()
        pages.append([(each["change"], each["previous"], each["after_gap"]) for each in page["results"]])
        url = page["next"]
    assert pages == [[], [], [("modified", str(rows[4999].pk), False)], [], [], [("added", None, True)]]


def test_a_week_is_bisected_in_few_steps_despite_a_long_run_of_skips(shelf):
    rows, skipped = bare_week(shelf.session), range(4000, 6000)
    numbers = {row.pk: number for number, row in enumerate(rows)}
    bisection = searches.start_bisection(shelf.session, rows[0], rows[-1], command="test", with_env=True)
    promised = choosing.steps_left(bisection)
    while chosen := choosing.next_snapshot(bisection):
        verdict = Verdict.GOOD if numbers[chosen] < 7777 else Verdict.BAD
        bisection.steps.create(
            snapshot=chosen, verdict=Verdict.SKIPPED if numbers[chosen] in skipped else verdict
        )
    bisection.refresh_from_db()
    assert (bisection.culprit, bisection.last_good, promised) == (rows[7777].pk, rows[7776].pk, 16)
    assert bisection.steps.count() <= promised + 2


def test_the_check_covers_all_that_is_listed_and_keeps_its_report_short(shelf, capsys):
    session, now = shelf.session, timezone.now()
    session.tree, files = shelf.tree("home/user/file", "one")
    session.manifest = shelf.manifest(session.tree)
    session.save()
    fill_history(session, 30)
    output, output_pack = shelf.put(lambda writer: writer.put_bytes(b"output"))
    commands_of(session).filter(pk=commands_of(session).last().pk).update(output=output)
    frames, frames_pack = shelf.put(lambda writer: writer.put_bytes(b"frames"))
    session.recordings.create(terminal="main", started_at=now, ended_at=now, bytes=6, address=frames)
    one_off = shelf.add_session(one_off=True, wrapped_key=keys.wrap(session.tenant, keys.new_key()))
    tree, one_off_pack = shelf.tree("own", "own", shelf.store.vault(*vaults.identity(one_off)))
    Session.objects.filter(pk=one_off.pk).update(first_tree=tree)
    assert shelf.check(capsys)[0] == 0

    for pack, said in (
        (files, "its paused state: files /home/user/file\n    and 26 more"),
        (shelf.template_pack, "its template, and so all of its snapshots: files /bin/tool"),
        (one_off_pack, f"({one_off.pk})\n    its files at creation: files /own"),
        (output_pack, "the output of command"),
        (frames_pack, "the recording of terminal main"),
    ):
        flip(pack)
        status, report = shelf.check(capsys)
        flip(pack)
        assert status == 1 and pack.name in report and said in report and report.count("\n") < 15, report
    assert shelf.check(capsys)[0] == 0

    files.unlink()
    status, report = shelf.check(capsys)
    assert status == 1 and f"{files.name} is missing" in report and "its paused state: files /\n" in report
    flip(files.parent.parent / "header")
    status, report = shelf.check(capsys)
    assert (
        status == 1
        and "can't be opened" in report
        and str(Snapshot.objects.latest("created_at").pk) in report
    )


def test_a_restore_refuses_endless_depth_too_many_names_and_one_off_data(shelf):
    def nest(writer, mtime):
        entry = Entry(EntryType.FOLDER, 0o755, data=writer.put_folder({}))
        for _ in range(2100):
            entry = entry._replace(mtime_ns=mtime, data=writer.put_folder({b"d": entry}))
        return writer.put_tree(entry)

    now, then = (vaults.files(shelf.session, shelf.put(partial(nest, mtime=at))[0]) for at in (1, 2))
    with pytest.raises(PathError, match="over 4,095 bytes"):
        next(steps(now, then, "/d"))
    with pytest.raises(PathError, match="Over 10 names"):
        next(steps(now, then, "/d", most_names=10))
    with pytest.raises(Conflict, match="one-off"):
        restoring.restore(shelf.session, Snapshot(session=shelf.add_session(one_off=True)), "file")
