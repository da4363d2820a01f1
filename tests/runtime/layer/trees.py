"""Random folders, and a way to describe one that shares no code with the layer."""

import contextlib
import hashlib
import os
import shutil
import stat
from collections import defaultdict

from space_runtime.layer import capture_folder
from space_runtime.store import open_store

KEY = bytes(range(32))
NAMES = [
    b"a",
    b"b",
    b"c",
    b"d",
    b"a.b",
    b"two words",
    b"new\nline",
    "é".encode(),
    b"\xff\xfe",
    b'q"\\',
    b" x ",
    b"-",
]
LINES = [
    b"one\n",
    b"two\n",
    b"three\r\n",
    b"\n",
    b"-- a/x\n",
    b"\xe9\n",
    b"\\ No\n",
    b"@@ -1 +1 @@\n",
    b"\rend",
]


def new_vault(folder):
    return open_store(folder / "store").vault("tenant", KEY)


def save(vault, layer, *arguments, **options):
    with vault.writer() as writer:
        tree = layer.capture(writer, *arguments, **options)
        writer.commit()
    return tree


def save_folder(vault, path):
    with vault.writer() as writer:
        tree = capture_folder(writer, path)
        writer.commit()
    return tree


def paths(root):
    root = os.fsencode(root)
    return sorted(os.path.join(at, name) for at, folders, files in os.walk(root) for name in folders + files)


def content(path):
    if os.path.islink(path):
        return os.readlink(path)
    if os.path.isfile(path):
        with open(path, "rb") as file:
            return hashlib.sha256(file.read()).digest()
    return None


def listing(root):
    root = os.fsencode(root)
    found, links = {}, defaultdict(list)
    for path in [root, *paths(root)]:
        status, name = os.lstat(path), path[len(root) :]
        if stat.S_ISCHR(status.st_mode):
            found[name] = "whiteout"
            continue
        xattrs = {
            key: os.getxattr(path, key)
            for key in os.listxattr(path, follow_symlinks=False)
            if key.startswith("user.") and (not key.startswith("user.overlay.") or key.endswith(".opaque"))
        }
        links[status.st_ino].append(name)
        facts = status.st_mode, status.st_uid, status.st_gid, status.st_mtime_ns
        found[name] = (*facts, content(path), xattrs, links[status.st_ino])
    return found


def text(rng):
    return b"".join(
        rng.choice([*LINES, b"%d\n" % rng.randrange(99)]) for _ in range(rng.choice([0, 1, 5, 40]))
    )


def edit(rng, root, count, layer=None, *, for_git=False):
    """Random changes. Those that the file system refuses are simply left out.

    `layer` gets a look at each new hard link. One that comes and goes unseen takes a walk to notice.
    """
    actions = _FOR_GIT if for_git else _ALL
    for _ in range(count):
        existing = paths(root)
        folders = [os.fsencode(root), *(p for p in existing if stat.S_ISDIR(os.lstat(p).st_mode))]
        files = [p for p in existing if stat.S_ISREG(os.lstat(p).st_mode)]
        fresh = os.path.join(rng.choice(folders), rng.choice(NAMES))
        choices = (
            rng.choice(existing or [fresh]),
            rng.choice(files or [b""]),
            rng.choice(folders[1:] or [b""]),
        )
        with contextlib.suppress(OSError):
            (action := rng.choice(actions))(rng, fresh, *choices)
        if layer and action in _LINKS:
            layer._measure_again_at = 0
            layer.used_bytes()


def _create(rng, fresh, *_):
    with open(fresh, "xb") as file:
        file.write(text(rng))


def _create_large(rng, fresh, *_):
    with open(fresh, "xb") as file:
        for _ in range(rng.randrange(4)):
            file.seek(rng.choice([0, 5000, 70_000, 300_000]), os.SEEK_CUR)
            file.write(rng.choice([rng.randbytes, bytes])(rng.randrange(200_000)))
        file.truncate(file.tell() + rng.choice([0, 100_000]))


def _rewrite(rng, fresh, anything, file, folder):
    with open(file, "r+b") as opened:
        lines = opened.readlines()
        at = rng.randrange(len(lines) + 1)
        lines[at : at + rng.randrange(3)] = [rng.choice(LINES)] * rng.randrange(3)
        opened.seek(0)
        opened.writelines(lines)
        opened.truncate()


def _overwrite_in_secret(rng, fresh, anything, file, folder):
    before = os.stat(file)
    with open(file, "r+b") as opened:
        opened.write(rng.randbytes(min(4, before.st_size)))
    os.utime(file, ns=(before.st_atime_ns, before.st_mtime_ns))


def _remove(rng, fresh, anything, *_):
    (shutil.rmtree if stat.S_ISDIR(os.lstat(anything).st_mode) else os.unlink)(anything)


def _replace(rng, fresh, anything, *others):
    _remove(rng, fresh, anything)
    rng.choice([_create, _make_folder, _symlink])(rng, anything, anything, *others)


def _make_folder(rng, fresh, *_):
    os.mkdir(fresh)
    if rng.random() < 0.5:
        _create(rng, os.path.join(fresh, rng.choice(NAMES)))


def _symlink(rng, fresh, *_):
    os.symlink(rng.choice([b"nowhere", b"../no \xff where", b"/nowhere/at/all"]), fresh)


_FOR_GIT = [
    *[_create, _rewrite, _make_folder] * 3,
    _remove,
    _replace,
    _symlink,
    lambda rng, fresh, anything, *_: os.rename(anything, fresh),
    lambda rng, fresh, anything, file, _: os.chmod(file, rng.choice([0o644, 0o755])),
]
_LINKS = [
    lambda rng, fresh, anything, *_: os.link(anything, fresh, follow_symlinks=False),
    lambda rng, fresh, anything, file, _: os.link(file, fresh),
]
_ALL = [
    *_FOR_GIT,
    _create_large,
    _overwrite_in_secret,
    *_LINKS,
    lambda rng, fresh, anything, file, folder: os.rename(folder, fresh),
    lambda rng, fresh, *_: os.mknod(fresh, rng.choice([stat.S_IFIFO, stat.S_IFSOCK]) | 0o640),
    lambda rng, fresh, anything, file, _: os.chmod(file, rng.choice([0o600, 0o4755, 0o2750])),
    lambda rng, fresh, anything, file, folder: os.chmod(folder, rng.choice([0o700, 0o1777, 0o2755])),
    lambda rng, fresh, anything, *_: os.chown(anything, rng.choice([0, 1000]), 7, follow_symlinks=False),
    lambda rng, fresh, anything, *_: os.utime(anything, (0, rng.choice([-5, 1e10])), follow_symlinks=False),
    lambda rng, fresh, anything, *rest: os.setxattr(rng.choice(rest), "user.note", rng.randbytes(3)),
    lambda rng, fresh, anything, *rest: os.removexattr(rng.choice(rest), "user.note"),
]
