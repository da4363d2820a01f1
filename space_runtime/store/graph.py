"""Which objects an object needs."""

from collections.abc import Callable, Iterable

from space_runtime.store import content
from space_runtime.store.entries import Entry
from space_runtime.store.folders import Page
from space_runtime.store.manifest import Manifest
from space_runtime.store.sealing import Kind, Source


def reachable(source: Source, roots: Iterable[bytes], visit: Callable[[bytes], Kind]) -> set[bytes]:
    """Call `visit`, which tells an object's kind, once for all that `roots` need. Chunks are not read."""
    seen = set(roots)
    waiting = list(seen)
    while waiting:
        address = waiting.pop()
        if (kind := visit(address)) != Kind.CHUNK:
            fresh = set(references(*source.load(address, kind))) - seen
            seen |= fresh
            waiting += fresh
    return seen


def references(kind: Kind, data: bytes) -> list[bytes]:
    if kind == Kind.CHUNK_LIST:
        return content.listed(data)
    if kind == Kind.MANIFEST:
        return Manifest.decode(data).references()
    if kind == Kind.TREE:
        return [Entry.decode(data).data]
    page = Page.decode(data)
    if page.level:
        return page.values
    return [address for value in page.values if (address := Entry.decode(value).address)]
