"""Small files that have left the page cache would be read one disk request at a time."""

import itertools
import os
import resource
from collections.abc import Iterable, Iterator
from contextlib import suppress

from space_runtime.layer import handles
from space_runtime.layer.nodes import Cursor, Folder, Inode

_FILES, _BYTES_OF_EACH = 128, 128 * 1024

Located = tuple[Folder, bytes, Inode]


def reading_ahead(files: Iterable[Located], cursor: Cursor) -> Iterator[Located]:
    """While reading takes the disk, asks for a batch at a time. Skips what has lost its name meanwhile."""
    rest, blocks = iter(files), _blocks_read()
    while batch := list(itertools.islice(rest, _FILES)):
        before, blocks = blocks, _blocks_read()
        if blocks > before:
            for folder, name, _ in batch:
                _ask_for(cursor, folder, name)
        for folder, name, inode in batch:
            if folder.children.get(name) is inode:
                yield folder, name, inode


def _ask_for(cursor: Cursor, folder: Folder, name: bytes) -> None:
    with suppress(OSError):
        parent = cursor.open(folder)
        if parent is not None and (handle := handles.open_regular(parent, name)) is not None:
            with handles.closing(handle):
                os.posix_fadvise(handle, 0, _BYTES_OF_EACH, os.POSIX_FADV_WILLNEED)


def _blocks_read() -> int:
    return resource.getrusage(resource.RUSAGE_THREAD).ru_inblock
