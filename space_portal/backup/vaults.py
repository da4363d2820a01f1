"""Copies one store into another. It needs no key, and copies only the packs that the other lacks."""

from collections.abc import Collection
from concurrent.futures import ThreadPoolExecutor
from functools import partial

from space_runtime.store import Store, StoreError
from space_runtime.store.records import vault_folder

_AT_ONCE = 8
_RECORDS = ("header", "ledger", "damage", "inventory")


def add_missing(source: Store, target: Store, *, keep_records: bool = False) -> int:
    """Nobody may collect the source meanwhile. Returns the bytes that it copied."""
    copied = 0
    with ThreadPoolExecutor(_AT_ONCE) as pool:
        for folder in map(vault_folder, source.vault_names()):
            # Packs without a header would be no vault, so the records come first.
            for name in _RECORDS:
                _copy(source, target, f"{folder}/{name}", replace=not keep_records)
            packs = set(source.blobs.names(f"{folder}/packs")) - set(target.blobs.names(f"{folder}/packs"))
            sizes = list(
                pool.map(partial(_copy, source, target), (f"{folder}/packs/{name}" for name in packs))
            )
            # A one-off session or a deleted tenant takes its vault with it.
            if None in sizes and source.blobs.get(f"{folder}/header") is not None:
                raise StoreError(f"A pack of {folder} went missing while it was being copied.")
            copied += sum(filter(None, sizes))
    return copied


def remove_surplus(source: Store, target: Store, wanted: Collection[str]) -> None:
    """Of the target. A vault that is `wanted` stays even if the source has lost it since."""
    for name in target.vault_names():
        folder = vault_folder(name)
        packs = set(source.blobs.names(f"{folder}/packs"))
        if source.blobs.get(f"{folder}/header") is not None:
            for pack in set(target.blobs.names(f"{folder}/packs")) - packs:
                target.blobs.delete(f"{folder}/packs/{pack}")
        elif name not in wanted:
            target.blobs.delete_folder(folder)


def _copy(source: Store, target: Store, name: str, *, replace: bool = True) -> int | None:
    if (data := source.blobs.get(name)) is None:
        return None
    target.blobs.put(name, data, replace=replace)
    return len(data)
