"""A vault's keys, and how they name and seal an object."""

import array
import contextlib
import enum
import os
import re
import threading
from collections.abc import Callable, Iterator
from typing import Protocol

import zstandard
from blake3 import blake3
from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.ciphers.aead import AESGCM
from cryptography.hazmat.primitives.hashes import SHA256
from cryptography.hazmat.primitives.kdf.hkdf import HKDF, HKDFExpand

from space_runtime.store.errors import CorruptData, StoreError

VERSION = 1
KEY_BYTES = ID_BYTES = 32
MAX_OBJECT_BYTES = 256 * 2**20
LEVEL = 1

_NONCE_BYTES, _TAG_BYTES = 12, 16
_PLAIN, _ZSTD = b"\0", b"\1"
_HEX_ADDRESS = re.compile(r"[0-9a-f]{64}")

# Raises once the key may no longer be used.
Guard = Callable[[], None]


class Kind(enum.IntEnum):
    CHUNK = 1
    CHUNK_LIST = 2
    FOLDER_PAGE = 3
    TREE = 4
    MANIFEST = 5
    VAULT_HEADER = 16
    PACK_INDEX = 17
    LEDGER = 18
    LEASE = 19
    DAMAGE = 20
    INVENTORY = 21


class Source(Protocol):
    def load(self, address: bytes, *kinds: Kind) -> tuple[Kind, bytes]:
        """A verified object, which must be of one of `kinds`."""


class Sink(Protocol):
    def __call__(self, kind: Kind, data: bytes, /) -> bytes:
        """Store an object and return its address."""


class _Codecs(threading.local):
    def __init__(self) -> None:
        self.compressor = zstandard.ZstdCompressor(level=LEVEL)
        self.decompressor = zstandard.ZstdDecompressor()


_codecs = _Codecs()


class Keys:
    def __init__(self, vault: str, key: bytes, guard: Guard | None = None) -> None:
        if not isinstance(key, bytes) or len(key) != KEY_BYTES:
            raise StoreError(f"A vault's key must be {KEY_BYTES} bytes.")
        self._vault = vault.encode()
        self._guard = guard
        derived = HKDF(SHA256(), 136, salt=None, info=b"space-store-1 " + self._vault).derive(key)
        self._naming, self._sealing, self._paging = derived[:32], derived[32:64], derived[64:96]
        self.fingerprint = derived[96:128]
        self.chunker_seed = int.from_bytes(derived[128:]) >> 1

    def address(self, kind: Kind, data: bytes) -> bytes:
        return blake3(bytes([kind]), key=self._naming).update(data).digest()

    def rank(self, name: bytes) -> int:
        """How many levels of folder pages end at this name. Keyed, so nobody can aim for huge pages."""
        return (64 - int.from_bytes(blake3(name, key=self._paging).digest(8)).bit_length()) // 6

    def seal(self, kind: Kind, identifier: bytes, data: bytes, frame: bytes | None = None) -> bytes:
        """`frame` is `data`, if that has been compressed already."""
        if len(data) > MAX_OBJECT_BYTES:
            raise StoreError(f"One stored object can hold at most {MAX_OBJECT_BYTES >> 20} MiB.")
        packed = frame or _codecs.compressor.compress(data)
        body = _ZSTD + packed if len(packed) < len(data) else _PLAIN + data
        cipher, context = self._cipher(kind, identifier)
        nonce = os.urandom(_NONCE_BYTES)
        return nonce + cipher.encrypt(nonce, body, context)

    def unseal(self, kind: Kind, identifier: bytes, sealed: bytes) -> bytes:
        codec, payload = self._decrypted(kind, identifier, sealed)
        if codec == _PLAIN:
            return payload
        with contextlib.suppress(zstandard.ZstdError):
            if codec == _ZSTD and 0 < zstandard.frame_content_size(payload) <= MAX_OBJECT_BYTES:
                return _codecs.decompressor.decompress(payload)
        raise CorruptData(f"Stored object {identifier.hex()} is damaged.")

    def verified(self, kind: Kind, address: bytes, sealed: bytes) -> bytes | None:
        """None if it is damaged. Anyone can seal for the public vault, so the seal alone is not proof."""
        try:
            data = self.unseal(kind, address, sealed)
        except CorruptData:
            return None
        return data if self.address(kind, data) == address else None

    def verified_chunks(self, chunks: list[tuple[bytes, int, bytes]]) -> bytes | None:
        """Takes each one's address, size and sealed bytes, and joins them. None if any is amiss."""
        bodies = [self._decrypted(Kind.CHUNK, address, sealed) for address, _, sealed in chunks]
        frames = [payload for codec, payload in bodies if codec == _ZSTD]
        sizes = [size for (_, size, _), (codec, _) in zip(chunks, bodies, strict=True) if codec == _ZSTD]
        try:
            unpacked = _decompress_all(frames, sizes)
        except (zstandard.ZstdError, ValueError):
            return None
        found = []
        for (address, _, _), (codec, payload) in zip(chunks, bodies, strict=True):
            found.append(data := next(unpacked) if codec == _ZSTD else payload)
            if codec not in (_PLAIN, _ZSTD) or self.address(Kind.CHUNK, data) != address:
                return None
        return b"".join(found)

    def seal_record(self, kind: Kind, data: bytes) -> bytes:
        """For bookkeeping, which has no address: it carries a version and a random id instead."""
        identifier = os.urandom(ID_BYTES)
        return bytes([VERSION]) + identifier + self.seal(kind, identifier, data)

    def unseal_record(self, kind: Kind, record: bytes) -> bytes:
        if record and record[0] != VERSION:
            raise CorruptData(
                f"This release reads store format {VERSION}, but found format {record[0]}: "
                "a newer release wrote it, or it is damaged."
            )
        return self.unseal(kind, record[1 : 1 + ID_BYTES], record[1 + ID_BYTES :])

    def _decrypted(self, kind: Kind, identifier: bytes, sealed: bytes) -> tuple[bytes, bytes]:
        """Its codec and its payload. A damaged object has neither."""
        cipher, context = self._cipher(kind, identifier)
        if len(sealed) <= _NONCE_BYTES + _TAG_BYTES:
            return b"", b""
        try:
            body = cipher.decrypt(sealed[:_NONCE_BYTES], sealed[_NONCE_BYTES:], context)
        except InvalidTag:
            return b"", b""
        return body[:1], body[1:]

    def _cipher(self, kind: Kind, identifier: bytes) -> tuple[AESGCM, bytes]:
        if self._guard:
            self._guard()
        # With a key for each object, no key comes near GCM's limit of 2**32 random nonces.
        context = bytes([VERSION, kind]) + identifier + self._vault
        return AESGCM(HKDFExpand(SHA256(), 32, context).derive(self._sealing)), context


def _decompress_all(frames: list[bytes], sizes: list[int]) -> Iterator[bytes]:
    """Raises unless each has just that size."""
    if not frames:
        return iter(())
    done = _codecs.decompressor.multi_decompress_to_buffer([*frames], array.array("Q", sizes).tobytes())
    return (done[number].tobytes() for number in range(len(frames)))


def parse_address(address: str) -> bytes:
    if not isinstance(address, str) or not _HEX_ADDRESS.fullmatch(address):
        raise StoreError("A store address is 64 lowercase hexadecimal digits.")
    return bytes.fromhex(address)
