import os
import random
import resource
import threading

import pytest

from space_runtime.layer import handles, remove_tree, restore_folder
from space_runtime.store import Files, changes
from tests.runtime.layer.trees import edit, listing, save, save_folder

DEPTH = 3000


@pytest.fixture
def few_handles():
    before = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (max(map(int, os.listdir("/proc/self/fd"))) + 30, before[1]))
    yield
    resource.setrlimit(resource.RLIMIT_NOFILE, before)


@pytest.fixture
def outside(tmp_path):
    (tmp_path / "outside").mkdir()
    (tmp_path / "outside/file").write_text("secret")
    return tmp_path / "outside"


def test_a_very_deep_tree_is_saved_compared_restored_and_removed(vault, upper, layer, tmp_path, few_handles):
    here = os.open(upper, os.O_RDONLY)
    for _ in range(DEPTH):
        os.mkdir("side", dir_fd=here)
        os.mkdir("down", dir_fd=here)
        with handles.closing(here):
            here = os.open("down", os.O_RDONLY, dir_fd=here)
    before = save(vault, layer)
    with handles.closing(here), handles.closing(os.open("f", os.O_CREAT | os.O_WRONLY, dir_fd=here)) as file:
        os.write(file, b"bottom")
    tree = save(vault, layer)

    old, new = (Files(vault, each, vault, None) for each in (before, tree))
    (change,) = changes(old, new)
    assert (change.path, change.too_deep) == ("/down" * (4095 // 5), True)
    assert b"".join(new.read("/down" * DEPTH + "/f")) == b"bottom"
    try:
        restore_folder(vault, tree, tmp_path / "copy")
        assert save_folder(vault, tmp_path / "copy") == tree
    finally:
        remove_tree(tmp_path / "copy")
    assert not (tmp_path / "copy").exists()
    vault.collect(lambda: [tree], grace=0)
    layer.apply(vault, None)
    assert os.listdir(upper) == []


def test_links_and_pipes_swapped_in_meanwhile_are_never_opened(vault, upper, layer, outside, tmp_path):
    (upper / "folder").mkdir()
    (upper / "file").write_text("inside")
    (upper / "folder/file").write_text("inside")
    (upper / "folder-link").symlink_to(outside)
    (upper / "file-link").symlink_to(outside / "file")
    os.mkfifo(upper / "pipe")
    names, done = sorted(os.listdir(upper)), threading.Event()

    def shuffle():
        rng = random.Random(1)
        while not done.is_set():
            first, second = rng.sample(names, 2)
            for source, target in ((first, "spare"), (second, first), ("spare", second)):
                os.rename(upper / source, upper / target)

    shuffler = threading.Thread(target=shuffle)
    shuffler.start()
    try:
        with vault.writer() as writer:
            trees = {layer.capture(writer) for _ in range(200)}
            writer.commit()
    finally:
        done.set()
        shuffler.join()
    empty = Files(vault, None, vault, None)
    for tree in trees:
        files = Files(vault, tree, vault, None)
        found = [change.path for change in changes(empty, files) if change.new.type == "file"]
        assert {b"".join(files.read(path)) for path in found} <= {b"inside"}
    assert save(vault, layer) == save_folder(vault, upper)


@pytest.mark.parametrize("seed", range(6))
def test_the_capture_after_a_racing_one_is_exact(seed, vault, upper, layer):
    editor = threading.Thread(target=edit, args=(random.Random(seed), upper, 250, layer))
    with vault.writer() as writer:
        editor.start()
        while editor.is_alive():
            layer.capture(writer)
        tree = layer.capture(writer)
        writer.commit()
    assert tree == save_folder(vault, upper)


def test_apply_and_removal_never_follow_a_link(vault, upper, layer, outside):
    (upper / "folder").mkdir()
    (upper / "folder/file").write_text("inside")
    (upper / "file").write_text("inside")
    tree, expected, untouched = save(vault, layer), listing(upper), listing(outside)
    remove_tree(upper / "folder")
    (upper / "file").unlink()
    (upper / "folder").symlink_to(outside)
    (upper / "file").symlink_to(outside / "file")
    layer.apply(vault, tree)
    assert listing(upper) == expected
    (upper / "folder/link").symlink_to(outside)
    (upper / "folder").chmod(0)
    remove_tree(upper)
    remove_tree(upper)
    assert not upper.exists()
    assert listing(outside) == untouched
