"""Changes as a patch that `git apply` accepts. What git can't apply becomes a `#` note, which it skips."""

import base64
import hashlib
import io
import posixpath
import re
import string
import zlib
from collections.abc import Iterator
from dataclasses import replace

from space_runtime.store.compare import Change, Skip, changes
from space_runtime.store.entries import EntryType
from space_runtime.store.files import Files, Node, to_bytes
from space_runtime.store.hunks import content_of, diff

MAX_BINARY_BYTES = 32 * 2**20

_NEEDS_ESCAPE = re.compile(rb'[^ -~]|["\\]')
_ESCAPES = {b'"': b'\\"', b"\\": b"\\\\", b"\n": b"\\n", b"\t": b"\\t", b"\r": b"\\r"}
# Git refuses a whole patch over one of these paths, in any spelling that some file system folds to them.
_GIT_FOLDER = re.compile(r"[/\\](\.git|git~1)[ .]*(\Z|[/\\:])", re.IGNORECASE)
_GIT_MODULES = re.compile(r"[/\\](\.gitmodules|gitmod~[1-4]|gi7eba~[1-9])[ .]*(\Z|[/:])", re.IGNORECASE)
_OMITTED = {"binary": b"Binary file", "too_large": b"Large file"}
# A line of a binary patch begins with the letter for its number of bytes.
_LENGTHS = (string.ascii_uppercase + string.ascii_lowercase).encode()
_NOT_FOR_GIT = {EntryType.FOLDER: b"Folder", EntryType.FIFO: b"Pipe", EntryType.SOCKET: b"Socket"}


def patch(
    old: Files,
    new: Files,
    *,
    under: str | None = None,
    root: str = "/",
    binary: bool = False,
    skip: Skip | None = None,
) -> Iterator[bytes]:
    """One piece for each change below `root`, to which paths are relative, as in `a/home/user/notes`.

    With `binary`, files that are large or aren't text come whole, as from `git diff --binary`.
    """
    prefix = posixpath.normpath("/" + root.lstrip("/")).rstrip("/")
    for change in changes(old, new, under=under or root, skip=skip):
        if all(path.startswith(prefix + "/") for path in (change.path, change.old_path) if path):
            source = change.old_path and change.old_path.removeprefix(prefix)
            yield patch_for(replace(change, path=change.path.removeprefix(prefix), old_path=source), binary)


def patch_for(change: Change, binary: bool = False) -> bytes:
    old, new = change.old_node, change.new_node
    source = change.old_path or change.path
    refusals = {_refused(path, node) for path, node in ((source, old), (change.path, new)) if node}
    # Git still takes a renamed symlink to be in the way of a new folder at its old path.
    moved_link = source != change.path and old and old.entry.type == EntryType.SYMLINK
    if old and new and (old.entry.type != new.entry.type or len(refusals) > 1 or moved_link):
        gone, come = Change(source, "deleted", old_node=old), Change(change.path, "added", new_node=new)
        return patch_for(gone, binary) + patch_for(come, binary)
    text = _section(change, binary and True not in refusals)
    if True in refusals:
        return b"".join(line if line.startswith(b"#") else b"# " + line for line in io.BytesIO(text))
    return text


def _refused(path: str, node: Node) -> bool:
    return bool(
        _GIT_FOLDER.search(path) or (node.entry.type == EntryType.SYMLINK and _GIT_MODULES.search(path))
    )


def _section(change: Change, binary: bool) -> bytes:
    old, new = change.old_node, change.new_node
    source, target = to_bytes(change.old_path or change.path)[1:], to_bytes(change.path)[1:]
    notes = b""
    if old and new and old.entry.mode != new.entry.mode and not _only_execute_bits(old, new):
        notes = b"# Mode changed from %04o to %04o: %s\n" % (old.entry.mode, new.entry.mode, _quoted(target))
    if (node := new or old) and (label := _NOT_FOR_GIT.get(node.entry.type)):
        return notes or _note(label, change)
    body = diff(change)
    if body.omitted and not (
        binary and all(side.entry.size <= MAX_BINARY_BYTES for side in (old, new) if side)
    ):
        return notes + _note(_OMITTED[body.omitted], change)

    a, b = _quoted(b"a/" + source), _quoted(b"b/" + target)
    lines = []
    if old and new and _mode(old) != _mode(new):
        lines += [b"old mode %o\n" % _mode(old), b"new mode %o\n" % _mode(new)]
    elif node and not (old and new):
        lines.append(b"%s file mode %o\n" % (b"new" if new else b"deleted", _mode(node)))
    if source != target:
        lines += [
            b"similarity index 100%\n",
            b"rename from %s\nrename to %s\n" % (_quoted(source), _quoted(target)),
        ]
    if body.omitted:
        lines += _binary_lines(old, new)
    if body.hunks:
        lines += [
            _name_line(b"---", a if old else b"/dev/null"),
            _name_line(b"+++", b if new else b"/dev/null"),
        ]
    for hunk in body.hunks:
        lines.append(hunk.header.encode() + b"\n")
        for line in hunk.lines:
            ending = b"" if line.raw.endswith(b"\n") else b"\n\\ No newline at end of file\n"
            lines.append(line.sign.encode() + line.raw + ending)
    return notes + (b"".join([b"diff --git %s %s\n" % (a, b), *lines]) if lines else b"")


def _binary_lines(old: Node | None, new: Node | None) -> Iterator[bytes]:
    before, after = content_of(old), content_of(new)
    names = _blob_name(before) if old else b"0" * 40, _blob_name(after) if new else b"0" * 40
    yield b"index %s..%s\nGIT binary patch\n" % names
    # The second half lets the patch be reversed.
    for data in (after, before):
        yield b"literal %d\n" % len(data)
        packed = io.BytesIO(zlib.compress(data, 1))
        while piece := packed.read(len(_LENGTHS)):
            yield b"%c%s\n" % (_LENGTHS[len(piece) - 1], base64.b85encode(piece, pad=True))
        yield b"\n"


def _blob_name(data: bytes) -> bytes:
    return hashlib.sha1(b"blob %d\0" % len(data) + data, usedforsecurity=False).hexdigest().encode()


def _note(label: bytes, change: Change) -> bytes:
    return b"# %s %s: %s\n" % (label, change.change.encode(), _quoted(to_bytes(change.path)[1:]))


def _only_execute_bits(old: Node, new: Node) -> bool:
    return old.entry.type == EntryType.FILE and {old.entry.mode, new.entry.mode} == {0o644, 0o755}


def _mode(node: Node) -> int:
    if node.entry.type == EntryType.SYMLINK:
        return 0o120000
    return 0o100755 if node.entry.mode & 0o100 else 0o100644


def _name_line(marker: bytes, name: bytes) -> bytes:
    return marker + b" " + name + (b"\t\n" if b" " in name else b"\n")


def _quoted(name: bytes) -> bytes:
    escaped = _NEEDS_ESCAPE.sub(lambda found: _ESCAPES.get(found[0], b"\\%03o" % found[0][0]), name)
    # Git leaves spaces bare, but then can't always tell where one name of a header ends.
    ambiguous = name.startswith(b" ") or name.endswith(b" ") or b" /" in name or b"/ " in name
    return b'"%s"' % escaped if escaped != name or ambiguous else name
