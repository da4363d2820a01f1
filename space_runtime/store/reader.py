"""Reading one vault."""

from collections.abc import Iterator

from space_runtime.store import content
from space_runtime.store.batching import Batching
from space_runtime.store.errors import CorruptData, StoreError
from space_runtime.store.index import Index
from space_runtime.store.manifest import Manifest
from space_runtime.store.records import Records
from space_runtime.store.sealing import Kind, parse_address

# Whoever has a vault's key can store a terabyte of zeros in a few bytes.
_MOST_AT_ONCE = 128 * 2**20


class Reader:
    """Every byte that it returns has been checked against its address."""

    def __init__(self, records: Records, index: Index) -> None:
        self.name = records.name
        self._records, self._index = records, index

    def load(self, address: bytes, *kinds: Kind) -> tuple[Kind, bytes]:
        kind, data = self._read(address)
        if kind not in kinds:
            found, wanted = (each.name.lower().replace("_", " ") for each in (kind, kinds[0]))
            raise StoreError(f"Object {address.hex()} is a {found}, not a {wanted}.")
        return kind, data

    def read_manifest(self, address: str) -> Manifest:
        return Manifest.decode(self.load(parse_address(address), Kind.MANIFEST)[1])

    def read_bytes(self, address: str, most: int = _MOST_AT_ONCE) -> bytes:
        """Use `stream` or `write_to` for anything that may be large."""
        found = bytearray()
        for piece in self.stream(address):
            found += piece
            if len(found) > most:
                raise CorruptData(f"Object {address} is larger than it can be.")
        return bytes(found)

    def stream(self, address: str, offset: int = 0) -> Iterator[bytes]:
        """In pieces of at most 1 MiB."""
        return content.filled(content.read_pieces(self, parse_address(address), offset))

    def write_to(self, address: str, handle: int) -> int:
        """Make an open regular file equal to a stored one, with holes for zeros. Returns its size."""
        pieces = Batching(self, self._records, self._index).pieces(parse_address(address))
        return content.write_sparsely(pieces, handle)

    def _read(self, address: bytes) -> tuple[Kind, bytes]:
        return self._index.read(self._records, address)
