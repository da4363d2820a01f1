"""Public trees as folders in the cache. The store has the originals, so any of these may be deleted."""

import os
import shutil
from pathlib import Path

from space_runtime.host import libc
from space_runtime.host.identity import Identity
from space_runtime.layer import restore_folder
from space_runtime.setup.cache import locked, private_folder
from space_runtime.store import Vault
from space_runtime.store.sealing import parse_address


def unpacked(cache: Path, identity: Identity, vault: Vault, address: str) -> Path:
    """The tree as a folder, which nobody may change. Call this inside the namespaces of `identity`."""
    folder = _place(cache, identity, address)
    if not folder.is_dir():
        with locked(folder.with_suffix(".lock")):
            if not folder.is_dir():
                draft = folder.with_suffix(".draft")
                shutil.rmtree(draft, ignore_errors=True)
                draft.mkdir()
                restore_folder(vault, address, draft)
                _publish(draft, folder)
    return folder


def adopt(cache: Path, identity: Identity, address: str, draft: Path) -> None:
    """Keep the folder from which a tree was captured, and so spare unpacking it again."""
    folder = _place(cache, identity, address)
    with locked(folder.with_suffix(".lock")):
        if not folder.is_dir():
            _publish(draft, folder)


def _place(cache: Path, identity: Identity, address: str) -> Path:
    return private_folder(private_folder(cache / "trees") / identity.label) / parse_address(address).hex()


def _publish(draft: Path, folder: Path) -> None:
    # A power cut must not leave a complete-looking folder of empty files.
    handle = os.open(draft, os.O_RDONLY)
    try:
        libc.call("syncfs", handle)
    finally:
        os.close(handle)
    draft.rename(folder)
