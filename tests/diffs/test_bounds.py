import random

import pytest

from snapshots.actions.changes import PAGE_PATH_BYTES, Comparison, list_changes
from snapshots.comparing.review import MOST_FOLDS, list_folds
from space_runtime.store import changes, compare, open_store, patch
from tenants.errors import SpaceError
from tests.diffs.trees import stored

LONG = "/" + "n" * 255


def test_a_folder_stands_for_what_lies_too_deep_in_it(vault):
    longest = LONG * 15 + "/" + "f" * 254
    deep = {f"/x{LONG * 400}/{number}": b"x" for number in range(200)}
    old, new = stored(vault, {}), stored(vault, deep | {longest: b"fits", "/z": b"after"})
    found = list(changes(old, new))
    assert len(longest) == 4095
    assert [(change.path, change.too_deep) for change in found] == [
        (longest, False),
        ("/x" + LONG * 15, True),
        ("/z", False),
    ]
    assert list(changes(old, new, after=found[1].path)) == found[2:]
    assert [change.change for change in changes(new, old)] == ["deleted"] * 3
    assert b"# Folder added: x/nnn" in b"".join(patch(old, new))


@pytest.mark.parametrize("count", [MOST_FOLDS, MOST_FOLDS + 5])
def test_many_caches_do_not_hide_a_change_to_the_system(vault, count):
    caches = {f"/home/user/{number}/__pycache__/a.pyc": b"x" for number in range(count)}
    found = list_folds(Comparison(stored(vault, {}), stored(vault, caches | {"/usr/bin/git": b"x"})))
    assert [fold.kind for fold in found.folds] == ["caches"] * MOST_FOLDS + ["system"]
    assert found.more == (count > MOST_FOLDS)


def test_pages_of_long_paths_end_early_and_add_up(vault):
    paths = sorted(f"{LONG * 15}/{number}" for number in range(200))
    comparison = Comparison(stored(vault, {}), stored(vault, dict.fromkeys(paths, b"x")))
    seen, more = [], True
    while more:
        page = list_changes(comparison, after=seen[-1] if seen else None, limit=1000)
        assert sum(len(change.path) for change in page.changes) < PAGE_PATH_BYTES + 4096
        seen, more = seen + [change.path for change in page.changes], page.more
    assert seen == paths


@pytest.fixture
def hashed(monkeypatch):
    sizes, real = [], compare.content.read_pieces

    class Counting:
        @staticmethod
        def read_pieces(vault, address):
            for piece in real(vault, address):
                sizes.append(len(piece))
                yield piece

    monkeypatch.setattr(compare, "content", Counting)
    return sizes


def test_copies_of_a_file_in_another_vault_are_hashed_once(vault, tmp_path, hashed):
    data = random.Random(1).randbytes(100_000)
    links = {f"/link{number}": data for number in range(100)}
    old = stored(open_store(tmp_path / "store").public_vault(), links | {"/from": data})
    found = changes(old, stored(vault, links | {"/to": data}))
    assert [(change.change, change.path) for change in found] == [("renamed", "/to")]
    assert sum(hashed) == 2 * len(data)


def test_past_the_hashing_budget_files_count_as_modified(vault, tmp_path, hashed, monkeypatch):
    monkeypatch.setattr(compare, "MAX_HASHED_BYTES", 4500)
    files = {f"/{number}": bytes([65 + number]) * 1000 for number in range(6)}
    old = stored(open_store(tmp_path / "store").public_vault(), files)
    assert [change.path for change in changes(old, stored(vault, files))] == ["/2", "/3", "/4", "/5"]
    assert sum(hashed) == 5000


def test_a_walk_that_finds_nothing_gives_up(vault, tmp_path, monkeypatch):
    monkeypatch.setattr(compare, "MAX_UNCHANGED_NAMES", 50)
    files = {f"/{number % 2}/{number}": b"x" for number in range(60)}
    comparison = Comparison(
        stored(open_store(tmp_path / "store").public_vault(), files), stored(vault, files)
    )
    with pytest.raises(SpaceError) as refusal:
        list_changes(comparison)
    assert (refusal.value.status, refusal.value.code) == (413, "too_large")
    assert list_changes(comparison, path="/0").changes == []
