"""Checks that need a real overlay. Each runs as a program, in namespaces of its own."""

import contextlib
import errno
import mmap
import os
import random
import shutil
import stat
import sys
import time
from pathlib import Path

import pytest

from space_runtime.host import identity, libc, namespaces
from space_runtime.layer import Layer, in_use_by, layers, remove_tree, watching
from space_runtime.store import Files, changes, open_store
from tests.runtime.layer.trees import KEY, content, edit, listing, paths, save, save_folder

CANNOT_MOUNT = 77
NOBODY = 65534
SCENARIOS = {}


def scenario(function):
    SCENARIOS[function.__name__] = function
    return function


def in_use():
    return in_use_by([os.getpid()])


class Session:
    def __init__(self, folder, fill_template):
        self.lower, self.upper, self.work, self.root = (
            folder / n for n in ("lower", "upper", "work", "root")
        )
        for path in (self.lower, self.upper, self.work, self.root):
            path.mkdir(parents=True)
        fill_template(self.lower)
        store = open_store(folder / "store")
        self.vault, self.public = store.vault("tenant", KEY), store.public_vault()
        self.template = save_folder(self.public, self.lower)
        self.layer = Layer(self.upper)
        self.mount()

    def mount(self):
        options = f"lowerdir={self.lower},upperdir={self.upper},workdir={self.work},userxattr"
        libc.mount("overlay", self.root, "overlay", 0, options)
        self.layer.track(self.root)

    def save(self):
        time.sleep(0.02)  # A file this fresh is always read again, which would hide a fault.
        return save(self.vault, self.layer, in_use)

    def files(self, tree):
        return Files(self.vault, tree, self.public, self.template)

    def changed(self, old, new):
        return [(change.change, change.path) for change in changes(self.files(old), self.files(new))]

    def rewind(self, tree):
        libc.call("umount", bytes(self.root))
        self.layer.apply(self.vault, tree)
        self.mount()

    def view(self):
        """What the kernel shows: each path's mode and content."""
        start = len(bytes(self.root))
        return {os.fsdecode(p[start:]): (os.lstat(p).st_mode, content(p)) for p in paths(self.root)}


def stored_paths(files, folder="/"):
    for info in files.list(folder):
        yield info.path, info.mode
        if info.type == "folder":
            yield from stored_paths(files, info.path)


def expected_changes(old, new):
    def leaf(view, path):
        return path in view and not any(other.startswith(path + "/") for other in view)

    for path in old.keys() | new.keys():
        both_folders = all(path in view and stat.S_ISDIR(view[path][0]) for view in (old, new))
        if both_folders or (leaf(old, path) and leaf(new, path)):
            if old[path] != new[path]:
                yield "modified", path
        elif leaf(old, path) or leaf(new, path):
            yield "added" if leaf(new, path) else "deleted", path


def without_renames(found):
    for change in found:
        if change.change == "renamed":
            yield from (("deleted", change.old_path), ("added", change.path))
        else:
            yield change.change, change.path


@scenario
def random_edits(folder, seeds=range(4)):
    for seed in seeds:
        rng = random.Random(seed)
        session = Session(folder / f"{seed}", lambda lower, rng=rng: edit(rng, lower, 80, for_git=True))
        history = [(None, session.view())]
        for _ in range(8):
            edit(rng, session.root, 15, session.layer)
            tree, view = session.save(), session.view()
            assert tree == save_folder(session.vault, session.upper)
            files = session.files(tree)
            assert dict(stored_paths(files)) == {path: stat.S_IMODE(mode) for path, (mode, _) in view.items()}
            old_tree, old_view = rng.choice(history)
            found = changes(session.files(old_tree), files)
            assert sorted(without_renames(found)) == sorted(expected_changes(old_view, view))
            history.append((tree, view))
            if rng.random() < 0.4:
                session.rewind(old_tree)
                assert session.view() == old_view


@scenario
def writes_reported_only_on_the_overlay(folder):
    """As on kernels before 6.5."""
    watching.EVERYTHING &= ~(watching.MODIFY | watching.CLOSE_WRITE)
    random_edits(folder, seeds=[10, 11])


def small_template(lower):
    for name in ("etc", "opt/tool"):
        (lower / name).mkdir(parents=True)
    for name in ("etc/hosts", "etc/motd", "opt/tool/old"):
        (lower / name).write_bytes(name.encode().ljust(8192))


@scenario
def a_write_after_the_first_name_is_gone(folder):
    """The upper folder's event names the hard link that the overlay met first."""
    session = Session(folder, small_template)
    (session.root / "first").write_text("old")
    os.link(session.root / "first", session.root / "second")
    assert (session.root / "second").read_text() == "old"
    (session.root / "first").unlink()
    tree = session.save()
    (session.root / "second").write_text("new")
    assert session.changed(tree, session.save()) == [("modified", "/second")]


@scenario
def whiteouts_opaque_folders_and_copy_ups(folder):
    session = Session(folder, small_template)
    (session.root / "etc/motd").unlink()
    (session.root / "etc/hosts").touch()
    shutil.rmtree(session.root / "opt/tool")
    (session.root / "opt/tool").mkdir()
    (session.root / "opt/tool/new").write_text("new")
    tree, view, layer = session.save(), session.view(), listing(session.upper)
    assert session.changed(None, tree) == [
        ("deleted", "/etc/motd"),
        ("added", "/opt/tool/new"),
        ("deleted", "/opt/tool/old"),
    ]
    session.rewind(None)
    assert (session.root / "etc/motd").exists()
    (session.root / "etc/motd").rename(session.root / "moved")
    assert session.changed(None, session.save()) == [("renamed", "/moved")]
    session.rewind(tree)
    assert (session.view(), listing(session.upper)) == (view, layer)


@scenario
def four_bytes_with_the_mtime_put_back(folder):
    session = Session(folder, small_template)
    path, tree = session.root / "etc/hosts", None
    for word in (b"once", b"more"):
        before = path.stat()
        with open(path, "r+b") as file:
            file.write(word)
        os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
        assert session.changed(tree, tree := session.save()) == [("modified", "/etc/hosts")]


@scenario
def two_writes_to_one_mapped_page(folder):
    session = Session(folder, small_template)
    (session.root / "new\nfile").write_bytes(bytes(8192))
    for name in ("new\nfile", "etc/hosts"):
        # The file stays open throughout, as gVisor keeps it, so no event ever comes.
        with open(session.root / name, "r+b") as file:
            tree = session.save()
            tree = session.save()
            with mmap.mmap(file.fileno(), 0) as memory:
                for word in (b"one", b"two"):
                    memory[:3] = word
                    assert session.changed(tree, tree := session.save()) == [("modified", f"/{name}")]
                memory[:3] = b"end"
            assert next(session.files(session.save()).read(name))[:3] == b"end"
            with mmap.mmap(file.fileno(), 0) as memory:
                assert memory[:3] == b"end"
                memory[:3] = b"new"
            assert next(session.files(session.save()).read(name))[:3] == b"new"


@scenario
def mapped_writes_on_tmpfs(folder):
    libc.mount("tmpfs", folder, "tmpfs")
    with contextlib.suppress(OSError):  # Before Linux 6.6, tmpfs can't be an upper folder of ours.
        os.setxattr(folder, "user.probe", b"")
    if "user.probe" not in os.listxattr(folder):
        sys.exit(CANNOT_MOUNT)
    two_writes_to_one_mapped_page(folder)


@scenario
def a_mapped_template_file_that_lost_its_name(folder):
    session = Session(folder, small_template)
    with open(session.root / "etc/hosts", "r+b") as file, mmap.mmap(file.fileno(), 0) as memory:
        os.link(session.root / "etc/hosts", session.root / "alias")
        (session.root / "etc/hosts").unlink()
        for word in (b"one", b"two", b"end"):
            memory[:3] = word
            assert next(session.files(session.save()).read("/alias"))[:3] == word


@scenario
def space_that_raises_no_event(folder):
    session = Session(folder, small_template)
    with open(session.root / "file", "w+b") as file:
        file.truncate(4 * 2**20)
        assert session.layer.used_bytes(in_use) >> 20 == 0
        with mmap.mmap(file.fileno(), 0) as memory:
            memory[:] = os.urandom(len(memory))
        assert session.layer.used_bytes(in_use) >> 20 == 4
        (session.root / "file").unlink()
        assert session.layer.used_bytes(in_use) >> 20 == 4
    assert session.layer.used_bytes(in_use) >> 20 == 0


@scenario
def removal_stops_at_a_mount(folder):
    for name in ("doomed/inside", "precious"):
        (folder / name).mkdir(parents=True)
    (folder / "precious/file").touch()
    libc.mount(f"{folder}/precious", folder / "doomed/inside", "none", 0x1000)
    with pytest.raises(OSError) as refusal:
        remove_tree(folder / "doomed")
    assert refusal.value.errno == errno.EBUSY
    assert (folder / "precious/file").exists()


def main(name, user, folder):
    layers.SMALL_LAYER_NAMES, layers.WALK_REST_FACTOR = 0, float("inf")
    if user == "one id" and os.geteuid() == 0:
        os.chown(folder, NOBODY, NOBODY)
        os.setgid(NOBODY)
        os.setuid(NOBODY)
        libc.prctl(4, 1)  # Dumpable again, or it could not write its own id maps.
    try:
        namespaces.enter_new(identity.Identity("single") if user == "one id" else identity.detect())
    except OSError:
        sys.exit(CANNOT_MOUNT)
    SCENARIOS[name](Path(folder))


if __name__ == "__main__":
    main(*sys.argv[1:])
