"""A pack: many sealed objects in one blob, behind a sealed list of what they are."""

import struct
from collections.abc import Iterator
from typing import NamedTuple

from space_runtime.store.blobs import Blobs
from space_runtime.store.errors import CorruptData
from space_runtime.store.sealing import VERSION, Keys, Kind

PACK_BYTES = 8 * 2**20
PACK_NAME = r"[0-9a-f]{32}-[0-9]{1,9}"

_HEAD = struct.Struct(">B3sI")
_ROW = struct.Struct(">32sBI")
_MAGIC = b"SPK"
_KINDS = frozenset(Kind)


class Row(NamedTuple):
    address: bytes
    kind: int
    offset: int
    length: int


class PackDraft:
    def __init__(self) -> None:
        self.objects: dict[bytes, tuple[Kind, bytes]] = {}
        self.size = 0

    def add(self, address: bytes, kind: Kind, sealed: bytes) -> None:
        self.objects[address] = kind, sealed
        self.size += len(sealed) + _ROW.size

    def encode(self, keys: Keys) -> list[bytes]:
        rows = b"".join(_ROW.pack(key, kind, len(sealed)) for key, (kind, sealed) in self.objects.items())
        index = keys.seal_record(Kind.PACK_INDEX, rows)
        head = _HEAD.pack(VERSION, _MAGIC, len(index))
        return [head, index, *(sealed for _, sealed in self.objects.values())]


def read_rows(blobs: Blobs, keys: Keys, name: str) -> Iterator[Row]:
    """Yields nothing if the pack is gone."""
    if (head := blobs.get(name, 0, _HEAD.size)) is None:
        return
    version, magic, length = _HEAD.unpack(head.ljust(_HEAD.size, b"\0"))
    if (version, magic) != (VERSION, _MAGIC) or length > 2 * PACK_BYTES:
        raise CorruptData(f"{name} is not a pack of format {VERSION}.")
    if (index := blobs.get(name, _HEAD.size, length)) is None:
        return
    offset = _HEAD.size + length
    rows = keys.unseal_record(Kind.PACK_INDEX, index)
    if len(rows) % _ROW.size or not _KINDS.issuperset(rows[32 :: _ROW.size]):
        raise CorruptData(f"The index of {name} is malformed.")
    for address, kind, size in _ROW.iter_unpack(rows):
        yield Row(address, kind, offset, size)
        offset += size
