"""Finds files that were moved and edited at once. It reads and compares only so much."""

from collections.abc import Iterator

from space_runtime.store.entries import EntryType
from space_runtime.store.files import Node
from space_runtime.store.text import decode

MOST_CANDIDATES = 100
MAX_FILE_BYTES = 256 * 1024
_BYTES_FOR_A_SIDE = 2 * 2**20
_MOST_LINES = 2000
_LEAST_SHARE = 0.6


def similar_pairs(deleted: dict[str, Node], added: dict[str, Node]) -> Iterator[tuple[str, str]]:
    """Old and new paths of texts that share most of their lines, the best match first."""
    if not (deleted and added):
        return
    sources, targets = _line_sets(deleted), _line_sets(added)
    scored = [
        (-len(old & new) / max(len(old), len(new)), source, target)
        for source, old in sources.items()
        for target, new in targets.items()
    ]
    taken: set[str] = set()
    for score, source, target in sorted(scored):
        if -score >= _LEAST_SHARE and taken.isdisjoint((source, target)):
            taken.update((source, target))
            yield source, target


def _line_sets(files: dict[str, Node]) -> dict[str, set[int]]:
    found, bytes_left = {}, _BYTES_FOR_A_SIDE
    small = [
        (path, node)
        for path, node in files.items()
        if node.entry.type == EntryType.FILE and node.entry.size <= MAX_FILE_BYTES
    ]
    for path, node in small[:MOST_CANDIDATES]:
        if (bytes_left := bytes_left - node.entry.size) < 0:
            break
        text = decode(node.vault.read_bytes(node.entry.data.hex()))
        lines = text.with_lf.split("\n")[:_MOST_LINES] if text else []
        if distinct := {hash(line.strip()) for line in lines if line.strip()}:
            found[path] = distinct
    return found
