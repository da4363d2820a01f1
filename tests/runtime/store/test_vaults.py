import os
import random
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from space_runtime.store import (
    CorruptData,
    Manifest,
    MemoryImage,
    MissingData,
    StoreError,
    WrongKey,
    content,
    open_store,
)
from space_runtime.store.entries import Entry, EntryType
from space_runtime.store.sealing import Kind
from tests.runtime.layer.trees import KEY
from tests.support import need


@pytest.mark.parametrize("seed", range(20))
def test_any_bytes_come_back_and_get_one_address_however_they_lie_on_disk(seed, vault, reopen, put, tmp_path):
    rng = random.Random(seed)
    sizes = [0, 1, 4095, 4096, 65_535, 65_536, 70_000, 2**20 + 1]
    with open(tmp_path / "sparse", "w+b") as file:
        for _ in range(rng.randrange(7)):
            file.seek(rng.choice(sizes), os.SEEK_CUR)
            file.write(rng.choice([rng.randbytes, bytes])(rng.choice(sizes)))
        file.truncate(file.tell() + rng.choice(sizes))
        data = (tmp_path / "sparse").read_bytes()
        address = put(data)
        with vault.writer() as writer:
            assert (writer.put_file(file.fileno()), writer.commit()) == (address, 0)
    assert reopen().read_bytes(address) == data
    offset = rng.randrange(len(data) + 2)
    assert b"".join(vault.stream(address, offset)) == data[offset:]
    (tmp_path / "copy").write_bytes(b"older and longer" * 1000)
    with open(tmp_path / "copy", "r+b") as file:
        assert vault.write_to(address, file.fileno()) == len(data)
    assert (tmp_path / "copy").read_bytes() == data


def test_an_insertion_into_a_large_file_costs_little(vault, put):
    data = random.Random(0).randbytes(40 * 2**20)
    put(data)
    with vault.writer() as writer:
        writer.put_bytes(data[:9_000_000] + b"shifted" + data[9_000_000:])
        assert 0 < writer.commit() < 150_000


def test_scattered_writes_at_the_start_of_a_memory_image_cost_little(vault, reopen, tmp_path, monkeypatch):
    monkeypatch.setattr(content, "fine_bytes_of", lambda size: 3 * 2**20 + 1)
    image = bytearray(random.Random(0).randbytes(5 * 2**20))
    image[2**20 : 2**20 + 2**17] = bytes(2**17)
    for _ in range(2):
        (tmp_path / "image").write_bytes(image)
        with vault.writer() as writer, open(tmp_path / "image", "rb") as file:
            address, added = writer.put_file(file.fileno()), writer.commit()
        assert reopen().read_bytes(address) == image
        for offset in range(0, 3 * 2**20, 2**16):
            image[offset] ^= 1
    assert 0 < added < 48 * 10_000


def test_a_writer_reads_and_commits_what_is_still_being_compressed(vault, reopen):
    texts = [b"%d " % number * 2000 for number in range(500)]
    with vault.writer() as writer:
        addresses = [writer.put_bytes(text) for text in texts]
        assert [writer.read_bytes(address) for address in addresses] == texts
        assert 0 < writer.commit() < sum(map(len, texts)) // 10
    assert list(map(reopen().read_bytes, addresses)) == texts


def test_a_commit_that_adds_nothing_writes_nothing(vault, reopen, put, blobs):
    with vault.writer() as writer:
        assert (writer.commit(), blobs()) == (0, {})
    put(b"known")
    before = blobs()
    with reopen().writer() as writer:
        writer.put_bytes(b"known")
        assert (writer.commit(), blobs()) == (0, before)


def test_a_reader_finds_what_another_process_committed_later(vault, reopen, put):
    reader = reopen()
    assert reader.read_bytes(put(b"first")) == b"first"
    assert reader.read_bytes(put(b"second")) == b"second"
    with vault.writer() as writer:
        abandoned = writer.put_bytes(b"never committed")
    with pytest.raises(MissingData):
        reader.read_bytes(abandoned)


def test_threads_share_a_vault(vault, put):
    samples = [random.Random(number % 8).randbytes(300_000) for number in range(24)]
    with ThreadPoolExecutor(6) as pool:
        assert list(pool.map(lambda data: vault.read_bytes(put(data)), samples)) == samples


def test_manifests_come_back_and_need_what_they_name(vault, reopen):
    with vault.writer() as writer:
        tree = writer.put_tree(Entry(EntryType.FOLDER, data=writer.put_folder({})))
        memory = MemoryImage(
            {"pages.img": writer.put_bytes(b"x")}, "gvisor", {"cpu": "a"}, "1" * 64, "2" * 64
        )
        manifest = Manifest(tree, "3" * 64, memory, writer.put_bytes(b"screen"))
        address = writer.put_manifest(manifest)
        with pytest.raises(MissingData):
            writer.put_manifest(Manifest("4" * 64, "3" * 64))
        writer.commit()
    assert reopen().read_manifest(address) == manifest
    with pytest.raises(StoreError, match="is a tree, not a manifest"):
        vault.read_manifest(tree)


def test_a_wrong_key_fails_clearly(tmp_path, put):
    store = open_store(tmp_path / "store")
    early = store.vault("tenant", b"x" * 32)
    put(b"data")
    for attempt in (lambda: store.vault("tenant", b"x" * 32), early.writer):
        with pytest.raises(WrongKey, match="does not open vault tenant"):
            attempt()


@pytest.mark.parametrize(
    ("name", "key"), [("../up", KEY), ("", KEY), ("a\n", KEY), ("a", b"short"), ("public", KEY)]
)
def test_bad_names_and_keys_are_refused(name, key, tmp_path):
    with pytest.raises(StoreError):
        open_store(tmp_path).vault(name, key)


def test_vaults_share_nothing_and_hold_no_plain_text(tmp_path, put, blobs):
    secret = random.Random(0).randbytes(64)
    address = put(secret)
    with open_store(tmp_path / "store").vault("other", KEY).writer() as writer:
        assert writer.put_bytes(secret) != address
        assert writer.commit() > 0
    assert not any(secret[:16] in blob or bytes.fromhex(address) in blob for blob in blobs().values())


def test_destroying_a_vault_removes_every_byte_and_stops_its_writers(vault, reopen, put, blobs, tmp_path):
    address = put(b"data")
    with vault.writer() as writer:
        writer.put_bytes(b"late")
        open_store(tmp_path / "store").destroy_vault("tenant")
        with pytest.raises(StoreError, match="destroyed"):
            writer.commit()
    with pytest.raises(MissingData):
        vault.read_bytes(address)
    vault.collect(list)
    assert blobs() == {}
    assert reopen().read_bytes(put(b"data")) == b"data"


def test_the_public_vault_is_imported_by_hard_links(tmp_path):
    source, target = open_store(tmp_path / "cache"), open_store(tmp_path / "data")
    with source.public_vault().writer() as writer:
        address = writer.put_bytes(b"template")
        writer.commit()
    for _ in range(2):
        target.import_public(source)
    assert [pack.stat().st_nlink for pack in (tmp_path / "data/vaults/public/packs").iterdir()] == [2]
    assert target.public_vault().read_bytes(address) == b"template"


def test_a_huge_folder_has_one_address_however_it_was_edited(vault):
    rng, names, address = random.Random(0), {}, None
    with vault.writer() as writer:
        for count in (3000, 1, 1, 5, 200, 4000, 20_000, 1, 30):
            edits = {
                b"%d" % rng.randrange(9000): rng.choice([None, Entry(EntryType.FIFO, rng.randrange(3))])
                for _ in range(count)
            }
            before, old_names = address, names
            names = {name: entry for name, entry in (names | edits).items() if entry}
            address = writer.put_folder(edits, before)
            assert address == writer.put_folder(names)
            writer.commit()
            assert list(vault.folders.entries(address)) == sorted(names.items())
            differing = sorted(name for name in edits if names.get(name) != old_names.get(name))
            assert list(vault.folders.differing(before, vault.folders, address)) == differing
        assert writer.put_folder(dict.fromkeys(names), address) == writer.put_folder({})


_ONE_GIGABYTE = """
import os, re, sys
from space_runtime.store import content, open_store
def peak():
    return int(re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1])
store = open_store(sys.argv[1])
vault = store.vault("tenant", bytes(32))
before = peak()
with vault.writer() as writer:
    address, size = writer.put_pieces((os.urandom(2**20) for _ in range(1024)), content.FILE_CHUNK)
    writer.commit()
assert sum(map(len, vault.stream(address.hex()))) == size == 2**30
print(peak() - before)
store.destroy_vault("tenant")
"""


@pytest.mark.slow
def test_memory_stays_flat_for_a_gigabyte(tmp_path, pytestconfig):
    need(sys.platform == "linux", "The peak is read from /proc.")
    output = subprocess.check_output(
        [sys.executable, "-c", _ONE_GIGABYTE, tmp_path], cwd=pytestconfig.rootpath
    )
    assert int(output) < 35_000


def test_what_a_key_holder_can_store_in_a_few_bytes_is_not_read_whole(vault, put):
    with pytest.raises(CorruptData, match="larger than it can be"):
        vault.read_bytes(put(bytes(3 * 2**20)), 2**20)


def test_a_pack_with_a_malformed_index_harms_nothing_else(vault, reopen, put):
    address, records = put(b"sound"), vault.records
    index = records.keys.seal_record(Kind.PACK_INDEX, b"short")
    records.blobs.put(f"{records.packs}/{'0' * 32}-0", b"\1SPK", len(index).to_bytes(4), index)
    records.blobs.put(f"{records.folder}/leases/{'0' * 32}", records.keys.seal_record(Kind.LEASE, b"["))
    reopen().collect(lambda: [address], grace=0)
    assert reopen().read_bytes(address) == b"sound"


def test_a_reader_that_is_told_of_a_pack_lists_nothing(vault, reopen, monkeypatch):
    reader = reopen()
    with vault.writer() as writer:
        address = writer.put_bytes(b"news")
        writer.commit()
    monkeypatch.setattr(reader.records.blobs, "names", None)
    reader.expect(writer.last_pack)
    assert reader.read_bytes(address) == b"news"
