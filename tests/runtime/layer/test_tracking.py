import gc
import itertools
import mmap
import os
import subprocess
import threading
import time
from dataclasses import replace

import pytest

from space_runtime.host import libc
from space_runtime.layer import Layer, in_use_by, layers, read_ahead, watching
from space_runtime.store import Files, graph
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


@pytest.mark.parametrize("checked_up_to", [0, 300])
def test_it_knows_without_a_writer_whether_it_is_unchanged(checked_up_to, vault, upper, layer, monkeypatch):
    def in_use():
        use = in_use_by([os.getpid()])
        return replace(use, mapped=use.mapped - from_other_tests)

    def saved():
        let_times_settle()
        tree = save(vault, layer, in_use)
        assert layer.unchanged_tree(in_use) == tree

    from_other_tests = in_use_by([os.getpid()]).mapped  # Such as their database.
    monkeypatch.setattr(layers, "_QUICKER_TO_CHECK_ALL", checked_up_to)
    (upper / "file").write_text("one")
    saved()
    (upper / "file").write_text("two")
    assert layer.unchanged_tree(in_use) is None
    saved()
    with (upper / "file").open("r+b") as file:
        with mmap.mmap(file.fileno(), 0) as mapping:
            mapping[0] = 0  # No event tells of this.
        assert layer.unchanged_tree(in_use) is None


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


def inotify_instances():
    gc.collect()  # Earlier tests' guests hold theirs until then.
    handles = [entry.path for entry in os.scandir("/proc/self/fd") if os.path.exists(entry.path)]
    return sum(os.path.exists(path) and "inotify" in os.readlink(path) for path in handles)


def test_many_layers_share_one_inotify_instance(upper):
    many = [Layer(upper) for _ in range(200)]
    many[0].track(upper)
    with_one = inotify_instances()
    for layer in many[1:]:
        layer.track(upper)
    assert inotify_instances() == with_one > 0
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
        put_layer_file = writer.put_layer_file

        def meanwhile(*arguments):
            if not seen:
                (upper / "flood").write_bytes(os.urandom(2**20))
                seen.append(layer.used_bytes())
            return put_layer_file(*arguments)

        monkeypatch.setattr(writer, "put_layer_file", meanwhile)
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


@pytest.fixture
def looks(monkeypatch):
    names, lstat = [], os.lstat
    monkeypatch.setattr(os, "lstat", lambda name, **options: names.append(name) or lstat(name, **options))
    return names


@pytest.mark.skipif(not libc.share_open_files(os.getpid(), os.getpid()), reason="this kernel refuses kcmp")
def test_open_files_that_processes_share_are_looked_at_once(upper, looks):
    """A thread stands for one of gVisor's processes. Another process has files of its own."""
    with open(upper / "theirs", "w") as theirs:
        other = subprocess.Popen(["cat"], stdin=subprocess.PIPE, stdout=theirs)
    (thread := threading.Thread(target=(done := threading.Event()).wait)).start()
    with other, open(upper / "ours", "w") as ours:
        use = in_use_by([os.getpid(), thread.native_id, other.pid])
        done.set()
        assert looks.count(str(ours.fileno())) == 1
    assert {bytes(upper / "ours"), bytes(upper / "theirs")} <= {file.path for file in use.writing}


@pytest.mark.parametrize("edit", ["in place", "by renaming"])
def test_a_rewind_costs_what_changed(edit, vault, upper, layer, looks, monkeypatch):
    for number in range(300):
        (upper / f"{number % 10}").mkdir(exist_ok=True)
        (upper / f"{number % 10}/file-{number}").write_text(f"{number}")
    let_times_settle()
    tree = save(vault, layer, exhaustive=True)
    monkeypatch.setattr(graph, "reachable", None)
    for _ in range(2):
        looks.clear()
        (upper / "7" / ("file-77" if edit == "in place" else "draft")).write_text("changed")
        if edit == "by renaming":
            (upper / "7/draft").replace(upper / "7/file-77")
        assert read(vault, save(vault, layer, exhaustive=True), "/7/file-77") == b"changed"
        layer.apply(vault, tree)
        layer.track(upper)
        assert save(vault, layer) == tree
        assert {name for name in looks if isinstance(name, bytes)} <= {b"file-77", b"draft"}
        assert (upper / "7/file-77").read_text() == "77"


def _write_through(alias, upper):
    os.link(upper / "file", alias)
    alias.write_text("new")


def _removed(upper, layer):
    _write_through(upper / "alias", upper)
    (upper / "alias").unlink()


def _replaced(upper, layer):
    _write_through(upper / "alias", upper)
    (upper / "other").replace(upper / "alias")


def _moved_and_removed(upper, layer):
    _write_through(upper / "alias", upper)
    (upper / "alias").rename(upper / "folder/moved")
    (upper / "folder/moved").unlink()


def _in_a_new_folder(upper, layer):
    (upper / "new").mkdir()
    _write_through(upper / "new/alias", upper)
    (upper / "new/alias").unlink()


def _replaced_during_a_look(upper, layer):
    def lstat(name, **options):
        patch.undo()
        (upper / "alias").write_text("new")
        (upper / "other").replace(upper / "alias")
        return os.lstat(name, **options)

    os.link(upper / "file", upper / "alias")
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(os, "lstat", lstat)
        layer.used_bytes()


def _still_open_after_its_removal(upper, layer):
    os.link(upper / "file", upper / "alias")
    layer.used_bytes()
    with open(upper / "alias", "r+") as file:
        (upper / "alias").unlink()
        layer.used_bytes()
        file.write("new")


@pytest.mark.parametrize("then", ["capture", "apply"])
@pytest.mark.parametrize(
    "link",
    [
        *(_removed, _replaced, _moved_and_removed, _in_a_new_folder),
        *(_replaced_during_a_look, _still_open_after_its_removal),
    ],
)
def test_a_rewind_misses_no_write_through_a_hard_link(link, then, vault, upper, layer):
    (upper / "folder").mkdir()
    (upper / "other").touch()
    (upper / "file").write_text("old")
    let_times_settle()
    tree = save(vault, layer, exhaustive=True)
    link(upper, layer)
    layer.used_bytes()
    if then == "capture":
        assert read(vault, save(vault, layer, exhaustive=True), "/file") == b"new"
    else:
        layer.apply(vault, tree)
        assert (upper / "file").read_text() == "old"


def test_reading_ahead_changes_no_capture(vault, upper, layer, monkeypatch):
    for number in range(300):
        (upper / f"{number % 3}").mkdir(exist_ok=True)
        (upper / f"{number % 3}/{number}").write_text(f"{number}")
    expected, asked = save_folder(vault, upper), []
    monkeypatch.setattr(read_ahead, "_blocks_read", itertools.count().__next__)
    monkeypatch.setattr(os, "posix_fadvise", lambda handle, *_: asked.append(os.fstat(handle).st_ino))
    assert save(vault, layer) == expected
    assert len(set(asked)) == 300


@pytest.mark.parametrize("then", ["capture", "apply"])
def test_a_handle_that_outlasts_a_pause_hides_no_write(then, vault, upper, layer):
    (upper / "folder").mkdir()
    (upper / "file").write_text("old")
    os.link(upper / "file", upper / "folder/alias")
    with open(upper / "folder/alias") as reading:
        (upper / "folder/alias").unlink()
        (upper / "folder").rmdir()
        let_times_settle()
        tree = save(vault, layer, exhaustive=True)
        layer.note_thaw()
        with open(f"/proc/self/fd/{reading.fileno()}", "w") as writing:
            writing.write("new")
    if then == "capture":
        assert read(vault, save(vault, layer, exhaustive=True), "/file") == b"new"
    else:
        layer.apply(vault, tree)
        assert (upper / "file").read_text() == "old"
