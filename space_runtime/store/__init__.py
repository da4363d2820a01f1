"""Encrypted, deduplicated storage for snapshots. Synchronous and thread-safe; see docs/storage-format.md."""

from space_runtime.store.collector import GRACE_SECONDS, Collected
from space_runtime.store.compare import Change, changes
from space_runtime.store.errors import CorruptData, MissingData, PathError, StoreError, WrongKey
from space_runtime.store.files import FileInfo, Files
from space_runtime.store.git_patch import patch, patch_for
from space_runtime.store.hunks import FileDiff, Hunk, Line, diff
from space_runtime.store.manifest import Manifest, MemoryImage
from space_runtime.store.sealing import KEY_BYTES
from space_runtime.store.vaults import Store, Vault, open_store
from space_runtime.store.writer import Writer

__all__ = [
    "GRACE_SECONDS",
    "KEY_BYTES",
    "Change",
    "Collected",
    "CorruptData",
    "FileDiff",
    "FileInfo",
    "Files",
    "Hunk",
    "Line",
    "Manifest",
    "MemoryImage",
    "MissingData",
    "PathError",
    "Store",
    "StoreError",
    "Vault",
    "Writer",
    "WrongKey",
    "changes",
    "diff",
    "open_store",
    "patch",
    "patch_for",
]
