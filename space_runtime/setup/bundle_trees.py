"""Derives a bundle's templates from the base template, in the store: no unpacking and no second build."""

import re
from collections.abc import Sequence
from pathlib import Path, PurePosixPath

from space_runtime.store import Files, PathError, Vault, Writer
from space_runtime.store.copying import put_stream
from space_runtime.store.entries import Entry, EntryType
from space_runtime.store.sealing import parse_address

# What `furnish` writes for id 1000, and for id 0.
_ACCOUNTS = {
    "/etc/passwd": (rb"(?m)^user:x:1000:1000:", b"user:x:0:0:"),
    "/etc/group": (rb"(?m)^user:x:1000:", b"user:x:0:"),
}


def python_of(vault: Vault, tree: str) -> str | None:
    """The version of the template's own Python, such as 3.11."""
    try:
        program = Files(vault, None, vault, tree).stat("/usr/bin/python3").path
    except PathError:
        return None
    found = re.search(r"python(3\.\d+)$", program)
    return found[1] if found else None


def with_files(vault: Vault, tree: str, folder: str, files: Sequence[Path]) -> str:
    with vault.writer() as writer:
        root = vault.folders.root(parse_address(tree))
        added = {
            file.name.encode(): _holding(writer, Entry(EntryType.FILE, 0o644), file.read_bytes())
            for file in files
        }
        entry = Entry(EntryType.FOLDER, 0o755, data=writer.put_folder(added))
        return _commit(writer, _placed(vault, writer, root, _names(folder), entry))


def for_a_single_id(vault: Vault, tree: str) -> str:
    """What a user without subordinate ids would have built: id 0 owns everything, and `user` is id 0."""
    for path, (old, new) in _ACCOUNTS.items():
        files = Files(vault, None, vault, tree)
        node, text = files.node_at(path), b"".join(files.read(path))
        assert node, "it was just read"
        with vault.writer() as writer:
            entry = _holding(writer, node.entry, re.sub(old, new, text))
            tree = _commit(writer, _placed(vault, writer, files.root.entry, _names(path), entry))
    with vault.writer() as writer:
        return _commit(writer, _disowned(vault, writer, vault.folders.root(parse_address(tree))))


def _holding(writer: Writer, file: Entry, content: bytes) -> Entry:
    return file._replace(size=len(content), data=put_stream(writer, [content]))


def _placed(vault: Vault, writer: Writer, folder: Entry, names: Sequence[bytes], entry: Entry) -> Entry:
    name, *deeper = names
    if deeper:
        below = vault.folders.find(folder.data or None, name) or Entry(EntryType.FOLDER, 0o755)
        if below.type != EntryType.FOLDER:
            raise PathError("not_a_folder", f"The template's {name.decode()!r} is not a folder.")
        entry = _placed(vault, writer, below, deeper, entry)
    return folder._replace(data=writer.put_folder({name: entry}, folder.data or None))


def _disowned(vault: Vault, writer: Writer, entry: Entry) -> Entry:
    if entry.type == EntryType.FOLDER and entry.data:
        edits = {
            name: changed
            for name, child in vault.folders.entries(entry.data)
            if (changed := _disowned(vault, writer, child)) != child
        }
        if edits:
            entry = entry._replace(data=writer.put_folder(edits, entry.data))
    return entry._replace(uid=0, gid=0)


def _commit(writer: Writer, root: Entry) -> str:
    tree = writer.put_tree(root)
    writer.commit()
    return tree


def _names(path: str) -> list[bytes]:
    return [name.encode() for name in PurePosixPath(path).parts[1:]]
