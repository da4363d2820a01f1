"""Taking data from a stream, or from another vault, whose addresses mean nothing in this one."""

from collections.abc import Iterable, Iterator

from space_runtime.store.content import FILE_CHUNK, read_pieces
from space_runtime.store.entries import Entry, EntryType
from space_runtime.store.sealing import parse_address
from space_runtime.store.vaults import Vault
from space_runtime.store.writer import Writer

_BLOCK = 2**20


def put_stream(writer: Writer, chunks: Iterable[bytes]) -> bytes:
    return writer.put_pieces(_blocks(chunks), FILE_CHUNK)[0]


def _blocks(chunks: Iterable[bytes]) -> Iterator[bytes]:
    waiting = bytearray()
    for chunk in chunks:
        waiting += chunk
        while len(waiting) >= _BLOCK:
            yield bytes(waiting[:_BLOCK])
            del waiting[:_BLOCK]
    yield bytes(waiting)


def copy_tree(source: Vault, tree: str, writer: Writer) -> str:
    """Without recursion, since a tree may be of any depth."""
    root = source.folders.root(parse_address(tree))
    copied: dict[bytes, bytes] = {}

    def copy(entry: Entry) -> Entry:
        if entry.type == EntryType.FILE and entry.data not in copied:
            copied[entry.data] = writer.put_pieces(read_pieces(source, entry.data), FILE_CHUNK)[0]
        return entry._replace(data=copied[entry.data]) if entry.address else entry

    waiting = [root.data] if root.data else []
    while waiting:
        entries = dict(source.folders.entries(waiting[-1]))
        below = {each.data for each in entries.values() if each.type == EntryType.FOLDER and each.data}
        if missing := [address for address in below if address not in copied]:
            waiting += missing
        else:
            copied[waiting.pop()] = writer.put_folder({name: copy(each) for name, each in entries.items()})
    return writer.put_tree(copy(root))
