"""Reading a file without reading its holes."""

import errno
import os
from collections.abc import Iterator

_PAGE = 4096


def pieces(handle: int, size: int, block_bytes: int, smallest_rest: int) -> Iterator[bytes | int]:
    """Bytes, or the length of a hole. Holes are looked for while more than `smallest_rest` is left."""
    offset = 0
    while offset < size:
        if size - offset > smallest_rest and (start := _next_data(handle, offset, size)) > offset:
            yield start - offset
            offset = start
            continue
        wanted = min(block_bytes, size - offset)
        block = os.pread(handle, wanted, offset)
        yield block
        if len(block) < wanted:
            return
        offset += wanted


def _next_data(handle: int, offset: int, size: int) -> int:
    try:
        start = os.lseek(handle, offset, os.SEEK_DATA)
    except OSError as error:
        return size if error.errno == errno.ENXIO else offset
    return min(size, start - start % _PAGE)
