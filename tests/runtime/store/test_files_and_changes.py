import contextlib
import os
import random
import shutil
import subprocess
import sys

import pytest

from space_runtime.store import Files, PathError, changes, diff, hunks, lines, open_store, patch
from space_runtime.store.entries import Entry, EntryType
from tests.runtime.layer.trees import content, edit, paths, save_folder
from tests.support import need


@pytest.fixture
def root(tmp_path):
    need(sys.platform == "linux", "Capturing a folder needs Linux.")
    (tmp_path / "root").mkdir()
    return tmp_path / "root"


@pytest.fixture
def now(vault, root):
    return lambda: Files(vault, save_folder(vault, root), vault, None)


def write(root, **files):
    for name, data in files.items():
        path = root / name.replace("__", "/")
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(data)


def summary(old, new, **options):
    return [(change.change, change.path) for change in changes(old, new, **options)]


def git_apply(folder, text):
    need(shutil.which("git"), "git is not installed.")
    env = {
        "PATH": os.environ["PATH"],
        "GIT_CEILING_DIRECTORIES": str(folder.parent),
        "GIT_CONFIG_NOSYSTEM": "1",
    }
    command = ["git", "apply", "--whitespace=nowarn"]
    result = subprocess.run(command, cwd=folder, input=text, env=env, capture_output=True)
    assert result.returncode == 0, result.stderr


def as_git_sees_it(root):
    start = len(bytes(root))
    return {p[start:]: (os.lstat(p).st_mode & 0o170100, content(p)) for p in paths(root) if content(p)}


def test_symlinks_are_followed_inside_the_tree_only(root, now):
    write(root, etc__passwd=b"the sandbox's", deep__down__file=b"down")
    links = {
        "absolute": "/etc/passwd",
        "up": "../../../etc",
        "loop": "loop",
        "down": "deep/down",
        "host": "/proc",
    }
    for name, target in links.items():
        (root / name).symlink_to(target)
    files = now()
    for path in ("/absolute", "up/passwd", "/../../etc/./passwd", "/down/../../etc//passwd"):
        assert b"".join(files.read(path)) == b"the sandbox's"
    assert files.stat("/down/file").path == "/deep/down/file"
    assert files.stat("/loop", follow=False).target == "loop"
    refusals = {
        "/loop": "invalid",
        "/host": "not_found",
        "/etc": "is_a_folder",
        "/absolute/x": "not_a_folder",
    }
    for path, code in (refusals | {"/a\0": "invalid", "/\ud800": "invalid"}).items():
        with pytest.raises(PathError) as refusal:
            files.read(path)
        assert refusal.value.code == code


def test_a_listing_pages_through_layer_and_template(vault, root, tmp_path):
    public = open_store(tmp_path / "store").public_vault()
    write(root, **{f"{number}": b"template" for number in range(0, 600, 2)})
    template = save_folder(public, root)
    with vault.writer() as writer:
        edits = {b"%d" % number: Entry(EntryType.FIFO) for number in range(0, 600, 3)}
        edits |= {b"2": Entry(EntryType.WHITEOUT), b"\xff\n": Entry(EntryType.FIFO)}
        tree = writer.put_tree(Entry(EntryType.FOLDER, data=writer.put_folder(edits)))
        writer.commit()
    files, seen = Files(vault, tree, public, template), []
    while page := files.list("/", after=seen[-1].name if seen else None, limit=37):
        seen += page
    expected = sorted(f"{n}" for n in range(600) if n != 2 and (n % 2 == 0 or n % 3 == 0))
    assert [info.name for info in seen] == [*expected, "\udcff\n"]
    assert (files.stat("/4").type, files.stat("/6").type) == ("file", "other")


def test_one_command_in_three_folders_is_three_entries(root, now):
    write(root, edits__file=b"old", deletes__file=b"gone", touched=b"same")
    old = now()
    write(root, edits__file=b"new", creates__deep__file=b"fresh", touched=b"same")
    (root / "deletes/file").unlink()
    assert summary(old, now()) == [
        ("added", "/creates/deep/file"),
        ("deleted", "/deletes/file"),
        ("modified", "/edits/file"),
    ]
    assert summary(old, now(), under="/edits/file") == summary(old, now(), under="/edits/")
    assert summary(old, now(), under="/edits") == [("modified", "/edits/file")]


def test_modes_empty_folders_and_renames_are_changes(root, now):
    write(root, script=b"x", old__a=b"twin", old__b=b"twin", empty=b"")
    old = now()
    (root / "script").chmod(0o700)
    (root / "folder").mkdir()
    (root / "old").rename(root / "new")
    (root / "empty").rename(root / "unrelated")
    assert [(change.change, change.old_path, change.path) for change in changes(old, now())] == [
        ("deleted", None, "/empty"),
        ("added", None, "/folder"),
        ("renamed", "/old/a", "/new/a"),
        ("renamed", "/old/b", "/new/b"),
        ("modified", None, "/script"),
        ("added", None, "/unrelated"),
    ]


def test_one_change_among_50_000_files_reads_few_objects(vault, reopen, monkeypatch):
    with vault.writer() as writer:
        before = writer.put_folder({b"%d" % number: Entry(EntryType.FIFO) for number in range(50_000)})
        after = writer.put_folder({b"777": Entry(EntryType.FIFO, 0o600)}, before)
        trees = [writer.put_tree(Entry(EntryType.FOLDER, data=folder)) for folder in (before, after)]
        writer.commit()
    reader, loads = reopen(), []
    monkeypatch.setattr(
        reader, "_read", lambda address, real=reader._read: loads.append(address) or real(address)
    )
    assert summary(*(Files(reader, tree, reader, None) for tree in trees)) == [("modified", "/777")]
    assert len(loads) < 15


@pytest.mark.parametrize("seed", range(40))
def test_git_apply_turns_old_into_new_and_pages_add_up(seed, root, now, tmp_path):
    rng = random.Random(seed)
    edit(rng, root, 50, for_git=True)
    old = now()
    shutil.copytree(root, tmp_path / "copy", symlinks=True)
    for path in reversed(paths(tmp_path / "copy")):
        with contextlib.suppress(OSError):  # As in a checkout: no patch can remove an empty folder.
            os.rmdir(path)
    edit(rng, root, 30, for_git=True)
    new = now()
    git_apply(tmp_path / "copy", b"".join(patch(old, new)))
    assert as_git_sees_it(tmp_path / "copy") == as_git_sees_it(root)
    everything = list(changes(old, new))
    for position, change in enumerate(everything):
        assert list(changes(old, new, after=change.path)) == everything[position + 1 :]


def test_what_git_cannot_apply_is_a_note_and_the_rest_applies(root, now, tmp_path):
    write(root, private=b"key\n")
    old = now()
    shutil.copytree(root, tmp_path / "copy")
    write(
        root, image=b"\0\1", huge=b"x" * (hunks.MAX_TEXT_BYTES + 1), text=b"hi\n", **{".git__hook": b"evil\n"}
    )
    (root / "private").chmod(0o600)
    (root / "folder\ndiff --git").mkdir()
    text = b"".join(patch(old, now()))
    for note in (
        b"Binary file added: image",
        b"Large file added: huge",
        b"+evil",
        b"Mode changed from 0644 to 0600",
    ):
        assert b"# " + note in text
    git_apply(tmp_path / "copy", text)
    assert sorted(os.listdir(tmp_path / "copy")) == ["private", "text"]


def test_hunks_carry_line_numbers(root, now):
    write(root, file=b"".join(b"%d\r\n" % number for number in range(1, 21)))
    old = now()
    write(root, file=(root / "file").read_bytes().replace(b"10\r\n", b"ten\r\nmore\r\n"))
    (change,) = changes(old, now())
    (hunk,) = (result := diff(change)).hunks
    assert (hunk.header, result.added, result.removed) == ("@@ -7,7 +7,8 @@", 2, 1)
    assert [(line.sign, line.old_number, line.new_number, line.text) for line in hunk.lines[2:7]] == [
        (" ", 9, 9, "9"),
        ("-", 10, None, "10"),
        ("+", None, 10, "ten"),
        ("+", None, 11, "more"),
        (" ", 11, 12, "11"),
    ]


@pytest.mark.parametrize(
    ("count", "alphabet"), [(30, 3), (300, 2), (300, 200), (100_000, 2), (100_000, 5000)]
)
def test_shared_lines_are_right_and_found_within_a_budget(count, alphabet, monkeypatch):
    rng, steps, step = random.Random(count), [0], lines._step

    def counted(*arguments):
        steps[0] += 1
        return step(*arguments)

    monkeypatch.setattr(lines, "_step", counted)
    old, new = ([b"%d" % rng.randrange(alphabet) for _ in range(count)] for _ in range(2))
    matches = lines.shared_lines(old, new)
    assert all(old[i] == new[j] for i, j in matches)
    assert all(list(side) == sorted(set(side)) for side in zip(*matches, strict=True))
    assert steps[0] < 2_100_000
    assert len(lines.shared_lines(old, [*old[:9], *old[10:20], b"new", *old[20:]])) == count - 1
