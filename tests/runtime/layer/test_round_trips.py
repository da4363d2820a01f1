import os
import random
import stat
import time

import pytest

from space_runtime.layer import Layer, capture_folder, restore_folder
from space_runtime.store import CorruptData, Files
from tests.runtime.layer.trees import edit, listing, new_vault, save, save_folder


@pytest.mark.parametrize("seed", range(15))
def test_any_tree_comes_back_the_same(seed, vault, upper, tmp_path):
    edit(random.Random(seed), upper, 120)
    tree = save_folder(vault, upper)
    restore_folder(new_vault(tmp_path), tree, tmp_path / "copy")
    assert listing(tmp_path / "copy") == listing(upper)
    assert save_folder(vault, tmp_path / "copy") == tree


@pytest.mark.parametrize("seed", range(15))
def test_incremental_captures_equal_fresh_ones(seed, vault, upper, layer):
    rng = random.Random(seed)
    for _ in range(12):
        with vault.writer() as writer:
            for _ in range(2):
                edit(rng, upper, rng.randrange(12), layer)
                if rng.random() < 0.3:
                    layer.used_bytes()
                    edit(rng, upper, 3, layer)
                time.sleep(rng.choice([0, 0.015]))  # Only then is a signature trusted.
                tree = layer.capture(writer)
            if rng.random() < 0.2:
                continue
            writer.commit()
        with vault.writer() as fresh:
            # Nothing to add means that all of the tree really is in the store.
            assert (capture_folder(fresh, upper), fresh.commit()) == (tree, 0)
        vault.collect(lambda tree=tree: [tree] if rng.random() < 0.8 else [], grace=rng.choice([0, 900]))


@pytest.mark.parametrize("seed", range(15))
def test_apply_leads_from_any_tree_to_any_other(seed, vault, upper, layer, reads):
    rng = random.Random(seed)
    history = []
    for _ in range(10):
        edit(rng, upper, 20, layer)
        history.append((save(vault, layer), listing(upper)))
        edit(rng, upper, rng.choice([0, 3]))
        for tree, expected in rng.choices(history, k=2):
            layer.apply(vault, tree)
            assert listing(upper) == expected
        layer.track(upper)
        reads.clear()
        assert save(vault, layer) == tree
        assert reads == []
    layer.apply(vault, None)
    assert os.listdir(upper) == []
    assert save(vault, layer) == save_folder(vault, upper)


@pytest.mark.parametrize("warm", [True, False])
def test_apply_touches_only_what_differs(warm, vault, upper, layer):
    (upper / "kept").mkdir()
    for name in ("kept/file", "same", "changed"):
        (upper / name).write_text("old")
    tree = save(vault, layer)
    (upper / "changed").write_text("new")
    save(vault, layer)
    untouched = [upper / name for name in ("kept", "kept/file", "same")]
    before = [path.stat().st_ctime_ns for path in untouched]
    (layer if warm else Layer(upper)).apply(vault, tree)
    assert (upper / "changed").read_text() == "old"
    assert [path.stat().st_ctime_ns for path in untouched] == before


def test_a_sparse_10_gb_file_costs_nothing_and_comes_back_sparse(vault, upper, layer, tmp_path):
    with open(upper / "disk", "wb") as file:
        file.seek(5 * 10**9)
        file.write(b"middle")
        file.truncate(10**10)
    with vault.writer() as writer:
        tree = layer.capture(writer)
        assert writer.commit() < 2000
    restore_folder(vault, tree, tmp_path / "copy")
    with open(tmp_path / "copy/disk", "rb") as file:
        assert os.pread(file.fileno(), 8, 5 * 10**9 - 1) == b"\0middle\0"
        status = os.fstat(file.fileno())
    assert status.st_size == 10**10
    assert status.st_blocks * 512 <= 2**16
    assert next(Files(vault, tree, vault, None).read("/disk", offset=5 * 10**9)).startswith(b"middle")


def test_setuid_survives_the_change_of_owner(vault, upper, tmp_path):
    (upper / "program").touch()
    (upper / "program").chmod(0o6755)
    restore_folder(vault, save_folder(vault, upper), tmp_path / "copy")
    assert stat.S_IMODE((tmp_path / "copy/program").stat().st_mode) == 0o6755


def test_apply_refuses_damaged_data_and_can_be_repeated(vault, upper, tmp_path):
    (upper / "file").write_bytes(os.urandom(100_000))
    tree = save_folder(vault, upper)
    (pack,) = (tmp_path / "store/vaults/tenant/packs").iterdir()
    whole = pack.read_bytes()
    pack.write_bytes(whole[:5000] + bytes(10) + whole[5010:])
    target = Layer(tmp_path / "copy")
    with pytest.raises(CorruptData):
        target.apply(vault, tree)
    pack.write_bytes(whole)
    target.apply(new_vault(tmp_path), tree)
    assert listing(tmp_path / "copy") == listing(upper)
