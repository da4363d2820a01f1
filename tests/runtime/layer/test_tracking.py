import os
import time

import pytest

from space_runtime.layer import Layer, in_use_by, layers, watching
from space_runtime.store import Files
from tests.runtime.layer.trees import new_vault, save, save_folder


def read(vault, tree, path):
    return b"".join(Files(vault, tree, vault, None).read(path))


def let_times_settle():
    time.sleep(0.03)


def test_the_second_call_costs_what_changed(vault, upper, layer, reads, monkeypatch):
    for number in range(5000):
        (upper / f"file-{number}").write_text(f"{number}")
    let_times_settle()
    save(vault, layer)
    with vault.writer() as writer:
        layer.capture(writer)
        (upper / "file-77").write_text("changed")
        looks, pages, lstat, put = [], [], os.lstat, writer._put
        monkeypatch.setattr(os, "lstat", lambda name, **options: looks.append(name) or lstat(name, **options))
        monkeypatch.setattr(writer, "_put", lambda kind, data: pages.append(len(data)) or put(kind, data))
        reads.clear()
        tree = layer.capture(writer)
        assert (looks, reads) == ([b"file-77"], [b"file-77"])
        assert sum(pages) < 50_000
        writer.commit()
    assert tree == save_folder(vault, upper)


def test_an_unchanged_layer_adds_nothing(vault, upper, layer):
    (upper / "file").write_text("text")
    tree = save(vault, layer)
    with vault.writer() as writer:
        assert (layer.capture(writer), writer.commit()) == (tree, 0)


def test_a_moved_folder_is_not_read_again(vault, upper, layer, reads):
    (upper / "old").mkdir()
    (upper / "old/file").write_text("one")
    let_times_settle()
    save(vault, layer)
    (upper / "old").rename(upper / "new")
    reads.clear()
    assert read(vault, save(vault, layer), "/new/file") == b"one"
    assert reads == []
    (upper / "new/file").write_text("two")
    assert read(vault, save(vault, layer), "/new/file") == b"two"


@pytest.mark.parametrize("fate", ["never committed", "collected", "condemned", "collected before the commit"])
def test_cached_addresses_never_point_at_nothing(fate, vault, upper, layer, tmp_path):
    (upper / "folder").mkdir()
    (upper / "folder/file").write_text("precious")
    let_times_settle()
    with vault.writer() as writer:
        layer.capture(writer)
        if fate != "never committed":
            writer.commit()
    collector = new_vault(tmp_path)
    if fate in ("collected", "condemned"):
        time.sleep(0.02)
        result = collector.collect(list, grace=0 if fate == "collected" else 0.01)
        assert result.deleted_bytes if fate == "collected" else result.condemned_bytes
    (upper / "other").touch()
    with vault.writer() as writer:
        tree = layer.capture(writer)
        if fate == "collected before the commit":
            time.sleep(0.02)
            assert collector.collect(list, grace=0.01).condemned_bytes
        writer.commit()
    # Whatever was condemned now goes, and nothing is rescued from it.
    for pack in collector._records.ledger().condemned:
        (tmp_path / "store/vaults/tenant/packs" / pack).unlink()
    assert read(new_vault(tmp_path), tree, "/folder/file") == b"precious"


@pytest.mark.parametrize("found_by", ["being small", "a rested walk", "exhaustive"])
def test_a_write_through_a_passing_hard_link_shows(found_by, vault, upper, layer, monkeypatch):
    (upper / "file").write_text("old")
    let_times_settle()
    save(vault, layer)
    os.link(upper / "file", upper / "alias")
    (upper / "alias").write_text("new")
    (upper / "alias").unlink()
    monkeypatch.setattr(layers, "SMALL_LAYER_NAMES", 100 if found_by == "being small" else 0)
    monkeypatch.setattr(layers, "WALK_REST_FACTOR", 0 if found_by == "a rested walk" else float("inf"))
    assert read(vault, save(vault, layer, exhaustive=found_by == "exhaustive"), "/file") == b"new"


def test_a_queue_overflow_loses_nothing(vault, upper, layer):
    (upper / "quiet").write_text("old")
    let_times_settle()
    save(vault, layer)
    with open("/proc/sys/fs/inotify/max_queued_events") as setting:
        queue = int(setting.read())
    hub = layer._scanner._watcher._hub
    with hub.lock, open(upper / "a", "wb", 0) as first, open(upper / "b", "wb", 0) as second:
        for _ in range(queue // 2 + 1):
            first.write(b".")
            second.write(b".")
        (upper / "quiet").write_text("new")
    assert read(vault, save(vault, layer), "/quiet") == b"new"


def test_running_out_of_watches_loses_nothing(vault, upper, monkeypatch):
    monkeypatch.setattr(watching, "most_watches", lambda: 3)
    layer = Layer(upper)
    layer.track(upper)
    for round_ in ("one", "two"):
        for number in range(10):
            (upper / f"{number}").mkdir(exist_ok=True)
            (upper / f"{number}/{round_}").touch()
        assert save(vault, layer) == save_folder(vault, upper)
    layer.close()


def test_many_layers_share_one_inotify_instance(upper):
    many = [Layer(upper) for _ in range(200)]
    for layer in many:
        layer.track(upper)
    handles = [entry.path for entry in os.scandir("/proc/self/fd") if os.path.exists(entry.path)]
    assert sum(os.path.exists(path) and "inotify" in os.readlink(path) for path in handles) == 1
    for layer in many:
        layer.close()


def test_used_bytes_follows_a_file_that_is_being_written(upper, layer):
    empty = layer.used_bytes()
    (upper / "folder").mkdir()
    with open(upper / "folder/log", "wb", 0) as file:
        for megabytes in (1, 2):
            file.write(os.urandom(2**20))
            assert (layer.used_bytes() - empty) >> 20 == megabytes
        file.truncate(2**30)
        os.link(upper / "folder/log", upper / "twin")
        assert (layer.used_bytes() - empty) >> 20 == 2
    (upper / "twin").unlink()
    (upper / "folder/log").unlink()
    assert (layer.used_bytes() - empty) >> 20 == 0


def test_used_bytes_answers_during_a_capture(vault, upper, layer, monkeypatch):
    (upper / "slow").write_text("text")
    seen = []
    with vault.writer() as writer:
        put_pieces = writer.put_pieces

        def meanwhile(*arguments):
            if not seen:
                (upper / "flood").write_bytes(os.urandom(2**20))
                seen.append(layer.used_bytes())
            return put_pieces(*arguments)

        monkeypatch.setattr(writer, "put_pieces", meanwhile)
        tree = layer.capture(writer)
        writer.commit()
    assert seen[0] >= 2**20
    assert tree == save_folder(vault, upper)


def test_in_use_lists_writers_and_skips_ended_processes(upper):
    (upper / "read").touch()
    with open(upper / "written", "w"), open(upper / "read"):
        use = in_use_by([os.getpid(), 2**22 + 1])
    assert {file.path for file in use.writing if file.path and b"/upper/" in file.path} == {
        bytes(upper / "written")
    }
    assert use.complete
