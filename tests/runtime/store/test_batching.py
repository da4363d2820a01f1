"""Reading chunks in batches gives what reading them singly does, whatever state the store is in."""

import random
import struct
import tempfile
import tracemalloc

import pytest

from space_runtime.store import CorruptData, content
from space_runtime.store.blobs import FolderBlobs
from space_runtime.store.sealing import Kind
from tests.support.damage import flip, packs_of


def written(vault, address):
    with tempfile.TemporaryFile() as file:
        size = vault.write_to(address, file.fileno())
        data = file.read()
    assert size == len(data)
    return data


def pages(rng, count):
    kinds = rng.randbytes, bytes, lambda size: rng.randbytes(size // 2).hex().encode()
    return b"".join(rng.choice(kinds)(4096 * rng.choice([1, 2, 20])) for _ in range(count))


def put_finely(vault, data):
    with vault.writer() as writer:
        address, _ = writer.put_pieces([data], content.MEMORY_CHUNK, fine_bytes=len(data) // 2)
        writer.commit()
    return address.hex()


@pytest.mark.parametrize("seed", range(4))
def test_an_image_that_lies_in_many_packs_comes_back_whole(vault, seed):
    rng = random.Random(seed)
    data = pages(rng, 60)
    for _ in range(4):
        cut = 4096 * rng.randrange(len(data) // 4096)
        data = data[cut:] + pages(rng, 5) + data[: cut + 4096]
        assert written(vault, put_finely(vault, data)) == data


def test_chunks_that_lie_together_are_read_together(vault, monkeypatch):
    address = put_finely(vault, data := random.Random(0).randbytes(2**22))
    lengths, get = [], FolderBlobs.get
    monkeypatch.setattr(FolderBlobs, "get", lambda *args: lengths.append(args[-1]) or get(*args))
    assert written(vault, address) == data
    assert len([length for length in lengths if length > 2048]) < 20


def test_a_damaged_chunk_is_named_and_the_next_save_heals_it(vault, reopen, tmp_path):
    address = put_finely(vault, data := random.Random(0).randbytes(2**21))
    (pack,) = packs_of(tmp_path / "store")
    flip(pack)
    with pytest.raises(CorruptData, match=f"in pack {pack.name} is damaged"):
        written(vault, address)
    assert put_finely(vault, data) == address
    assert written(vault, address) == written(reopen(), address) == data


def test_a_chunk_that_is_sealed_under_anothers_address_is_refused(vault):
    keys = vault.records.keys
    honest = keys.address(Kind.CHUNK, b"honest")
    with vault.writer() as writer:
        writer.copy(honest, Kind.CHUNK, b"forged")
        rows = struct.pack(">Q32s", 6, honest) * 2
        writer.copy(address := keys.address(Kind.CHUNK_LIST, rows), Kind.CHUNK_LIST, rows)
        writer.commit()
    with pytest.raises(CorruptData):
        written(vault, address.hex())


def test_a_list_that_understates_its_chunks_cannot_swell_a_batch(vault):
    keys, large = vault.records.keys, bytes(2**21)
    with vault.writer() as writer:
        writer.copy(chunk := keys.address(Kind.CHUNK, large), Kind.CHUNK, large)
        rows = struct.pack(">Q32s", 100, chunk) * 50
        writer.copy(address := keys.address(Kind.CHUNK_LIST, rows), Kind.CHUNK_LIST, rows)
        writer.commit()
    with tempfile.TemporaryFile() as file:
        tracemalloc.start()
        try:
            assert vault.write_to(address.hex(), file.fileno()) == 50 * len(large)
            assert tracemalloc.get_traced_memory()[1] < 5 * len(large)
        finally:
            tracemalloc.stop()


def put_list(vault, rows):
    """Of sizes and chunks, however wrong."""
    with vault.writer() as writer:
        raw = b"".join(
            struct.pack(">Q32s", size, bytes.fromhex(writer.put_bytes(data))) for size, data in rows
        )
        writer.copy(address := vault.records.keys.address(Kind.CHUNK_LIST, raw), Kind.CHUNK_LIST, raw)
        writer.commit()
    return address.hex()


def test_a_restore_writes_nothing_that_a_download_would_not_show(vault):
    address = put_list(vault, [(5, b"shown"), (0, b"hidden")])
    assert written(vault, address) == vault.read_bytes(address) == b"shown"


def test_a_list_that_is_longer_than_the_format_allows_is_refused(vault):
    assert written(vault, put_list(vault, [(1, b"x")] * 512)) == b"x" * 512
    with pytest.raises(CorruptData, match="malformed"):
        written(vault, put_list(vault, [(1, b"x")] * 513))


def test_an_empty_frame_is_damage(vault):
    class Empty(bytes):
        def __bool__(self):
            return True

    with vault.writer() as writer:
        writer.copy(vault.records.keys.address(Kind.CHUNK, b"text"), Kind.CHUNK, b"text", Empty())
        writer.commit()
    with pytest.raises(CorruptData, match="damaged"):
        written(vault, put_list(vault, [(4, b"text")]))
