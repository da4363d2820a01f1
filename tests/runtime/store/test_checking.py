"""The check of one vault, and what writers and the collector make of its findings."""

import os
import threading

import pytest

from space_runtime.layer import Layer
from space_runtime.store import CorruptData, Files
from space_runtime.store.checking import MISSING, Check
from space_runtime.store.index import Index
from tests.support.damage import flip, packs_of


def checked(vault, *roots):
    check = Check(vault)
    check.run(lambda: roots)
    return check


def capture(vault, layer):
    with vault.writer() as writer:
        tree = layer.capture(writer)
        writer.commit()
    return tree


@pytest.fixture
def folder(tmp_path):
    (made := tmp_path / "layer/work").mkdir(parents=True)
    (made / "big").write_bytes(os.urandom(300_000))
    (made / "small").write_text("small")
    return made


def test_any_damaged_byte_of_a_pack_is_found(vault, put, tmp_path):
    address = put(b"worth keeping")
    [pack] = packs_of(tmp_path / "store")
    for offset in range(pack.stat().st_size):
        flip(pack, offset)
        check = checked(vault, address)
        assert pack.name in check.findings.damaged | check.findings.unreadable and check.causes(address)
        flip(pack, offset)
    assert not checked(vault, address).causes(address)
    assert vault.read_bytes(address) == b"worth keeping"


def test_a_writer_in_another_process_stores_damaged_data_anew(vault, reopen, folder, tmp_path):
    layer = Layer(folder.parent)
    tree = capture(vault, layer)
    [pack] = packs_of(tmp_path / "store")
    flip(pack)
    check = checked(reopen(), tree)
    assert check.causes(tree) == {pack.name}
    assert list(check.harmed_paths(tree, pack.name)) == ["/work/big"]

    assert capture(vault, layer) == tree
    assert b"".join(Files(reopen(), tree, vault, None).read("/work/big")) == (folder / "big").read_bytes()
    assert not checked(reopen(), tree).causes(tree)
    reopen().collect(lambda: [tree], grace=0)
    assert not pack.exists() and not checked(reopen(), tree).findings.damaged


def test_a_lost_chunk_does_not_stop_collection_and_a_backup_mends_it(vault, put, reopen, tmp_path):
    data = os.urandom(100_000)
    kept = put(data)
    [pack] = packs_of(tmp_path / "store")
    put(os.urandom(100_000))
    flip(pack)
    checked(reopen(), kept)
    with pytest.raises(CorruptData):
        vault.read_bytes(kept)
    assert vault.collect(lambda: [kept], grace=0).deleted_bytes > 100_000
    assert packs_of(tmp_path / "store") == [pack]
    flip(pack)
    assert vault.read_bytes(kept) == data


def test_a_missing_pack_is_named_but_a_collected_one_is_not(vault, put, reopen, tmp_path):
    kept = put(b"kept")
    [pack] = packs_of(tmp_path / "store")
    put(b"dead")
    checked(vault, kept)
    vault.collect(lambda: [kept], grace=0)
    pack.unlink()
    for _ in range(2):
        check = checked(reopen(), kept)
        assert (check.findings.missing, check.causes(kept)) == ([pack.name], {MISSING})


def test_what_snapshots_share_is_read_once(vault, folder, monkeypatch):
    for number in range(200):
        (folder / f"folder-{number}").mkdir()
        (folder / f"folder-{number}/file").write_text(str(number))
    layer, trees = Layer(folder.parent), []
    for number in range(30):
        (folder.parent / "count").write_text(str(number))
        trees.append(capture(vault, layer))
    reads, read_at = [], Index.read_at
    monkeypatch.setattr(Index, "read_at", lambda *args: reads.append(args[2]) or read_at(*args))
    checked(vault, *trees)
    assert len(reads) == len(set(reads)) > 200


def test_writers_and_the_collector_raise_no_false_alarm(put, reopen):
    recorded, stop, rounds = [put(b"first")], threading.Event(), []

    def churn():
        vault = reopen()
        while not stop.is_set():
            with vault.writer() as writer:
                address = writer.put_bytes(os.urandom(50_000))
                writer.put_bytes(os.urandom(50_000))
                writer.commit()
            recorded[:] = [*recorded[-3:], address]
            rounds.append(vault.collect(lambda: list(recorded), grace=0).deleted_bytes)

    (thread := threading.Thread(target=churn)).start()
    try:
        while thread.is_alive() and len(rounds) < 25:
            roots = []
            check = Check(reopen())
            found = check.run(lambda roots=roots: roots.extend(recorded) or roots)
            assert not (found.damaged or found.unreadable or found.missing or any(map(check.causes, roots)))
    finally:
        stop.set()
        thread.join()
    assert len(rounds) >= 25 and all(rounds)
