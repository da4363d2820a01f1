"""The stored format is forever. These bytes were written by its first release, and must always open."""

import base64

import pytest

from space_runtime.store import CorruptData, Files, Manifest, MemoryImage, StoreError, content, open_store
from space_runtime.store.entries import Entry, EntryType
from space_runtime.store.sealing import Keys, Kind
from tests.runtime.layer.trees import KEY

MANIFEST = "dac10154e98f8d8751fdb8f26e40685d629cd8beb74d5e0a810d35764c406020"
HEADER = base64.b64decode("""
AcQZFn2DwX9GpJgGQbUoKr8EPM+vtyxKqE/tV+psoKXmzgOTqIHR+RgfGVI9gzrJ2Db9XdLO93djWTey2/I=
""")
PACK = base64.b64decode("""
AVNQSwAAARwBj+XioARfAe34Qa8iSbecHcmZXVQyZuwvQ21i4sRqiy7/LLMlC+CqDRFh1B+A837QoTVT2dItory2a2JZU/ZlNZHUwROX
Q/8lX+Pkp8OgHO3pqEExg2g810rrQSbYmD25VQhcEp2ZNnx+UQHzUoP5fEfG+/ApFqMWDF/xC022dYNIIv004rESVt4PTk7AmTk9R5Xy
THA0VjndknruJfU6V3QxMSWv22w7kp5MfFb4J9uPE4r8zacUyF6QKIGGCKbebzNNYgMILFIcl+4RnTRQlQIj3d8w+cn5DjYSJbao6yM3
l//sbxgNoPh1muCNf49uD3fUPtvxGUlVxCIspx2fRJf2NRauyGzyfJFnuSTZgSli9AQwsodiJK+MTqwLErpdLFySojxUbdcyBKaQFj1X
0otBauoNLbFliK+iigfECZLzjfowQ2LkkaqUCn2EmiiFkcz6PvCr8ua45v//swdYFipuNwgwRHIM+8P1MCSa0KlXaXAVUDVug05G+YMe
iZcZT2+pCGVnUtTIHlJVsvfvRQvlW9Z5zbpPVUcjTwGcsgVwMqDsh8c/opL99k/rOjwT/X08JldfEFdtSUwwycSqUMOauLADzsxNj2uU
hBVwuY6xuYYc9oh64t73ZOzU2vPhTgI9zWr8TblvvGhonqP3BPxIuSUagKQj4cjI2Y95RiN6mmC3GUYS6XmATklVU7P0A8QNmSiNY5Pl
f/KtHY3sxaVOtpHeKh+zmCKZ7KLeU/KmBL/7YbhGq7TqDpREU0b3v99THoarnZ0t/sMdnXypp/VufR4eNOoMlupfw8yqvsVShyo1mzsz
2NZw1gWYQuCdsOQQW8y8EYVTtiirRLBOrsrHsOdHfu9sCLZTttjzHhdndwIa7o1lNS/Am+Ax6oCLbWuTl/XwKSsaqrzlDLBQgCVdjYZl
fMPtWZomELYtK5cwfWZalslrkpBW2v6zjEMqTMn4crZL5VADIHAfulq41zN7ZTEg6KmqgiHRsVJtXhob9CVqWLg+rWne7pxSgbxH3EZt
4wJYLzgQd9nOIgNETSFvUE2xy7LUkuetTJh/CHuDr6oPT8D0/K63fX+KURbwfO38r0lhXMOICL5VIdaV3JY9w5rglE/GJx4NUDmRjdJD
f+nxeDfGME0AEjcSY4vFzuC7IlCSlbiNoOnxdk5yE42lhwcMhrhbQ4VhKhIvOE3v0MGNCpTbzcraW6+t5RPk3a88DS+Qrf7mgw00RK6h
xALF8OIIDxhkLBeCmojVeqfRF9M36vGp7fJNfCweXM6agXGNUlgBVIiXy3W7rNPKClU6jm+HofWvH8EtxNL+8hgXaw==
""")
CONTENT = b"hello " * 2048 + bytes(2**16) + b"end"


def write_sample(vault):
    with vault.writer() as writer:
        address, size = writer.put_pieces([CONTENT], content.FILE_CHUNK)
        file = Entry(
            EntryType.FILE, 0o4755, 1000, 7, 15 * 10**17 + 1, size, address, b"", ((b"user.a", b"b"),)
        )
        folder = writer.put_folder(
            {b"file": file, b"link": Entry(EntryType.SYMLINK, 0o777, size=4, data=b"file")}
        )
        tree = writer.put_tree(Entry(EntryType.FOLDER, 0o755, data=folder))
        memory = MemoryImage({"pages.img": address.hex()}, "gvisor", {"build": "1"}, "1" * 64, "2" * 64)
        manifest = writer.put_manifest(Manifest(tree, "3" * 64, memory))
        writer.commit()
    return manifest


def lay_out(folder, header=HEADER, pack=PACK, name="tenant"):
    (folder / f"vaults/{name}/packs").mkdir(parents=True, exist_ok=True)
    (folder / f"vaults/{name}/header").write_bytes(header)
    (folder / f"vaults/{name}/packs/sample-0").write_bytes(pack)
    return open_store(folder).vault(name, KEY)


def read_all(vault):
    files = Files(vault, vault.read_manifest(MANIFEST).tree, vault, None)
    return files.stat("/link"), b"".join(files.read("/link"))


def test_the_pinned_sample_opens(tmp_path):
    info, data = read_all(lay_out(tmp_path))
    assert (info.path, info.mode, info.uid, info.gid, int(info.modified_at)) == (
        "/file",
        0o4755,
        1000,
        7,
        15e8,
    )
    assert data == CONTENT


def test_the_same_data_still_gets_the_pinned_address(vault):
    assert write_sample(vault) == MANIFEST


@pytest.mark.parametrize(("part", "whole"), [("header", HEADER), ("pack", PACK)], ids=["header", "pack"])
def test_damage_to_any_byte_is_noticed(part, whole, tmp_path):
    for position in range(len(whole)):
        flipped = whole[:position] + bytes([whole[position] ^ 1 << position % 8]) + whole[position + 1 :]
        for damaged in (flipped, whole[:position]):
            with pytest.raises(CorruptData if part == "pack" else StoreError):
                read_all(lay_out(tmp_path, **{part: damaged}))


def test_a_newer_format_is_named_as_such(tmp_path):
    with pytest.raises(StoreError, match="found format 2: a newer release"):
        lay_out(tmp_path, header=b"\2" + HEADER[1:])


def test_a_seal_is_bound_to_its_vault_kind_and_id():
    sealed = Keys("one", KEY).seal(Kind.CHUNK, bytes(32), b"data")
    assert Keys("one", KEY).unseal(Kind.CHUNK, bytes(32), sealed) == b"data"
    for name, kind, identifier in [
        ("two", Kind.CHUNK, bytes(32)),
        ("one", Kind.TREE, bytes(32)),
        ("one", Kind.CHUNK, KEY),
    ]:
        with pytest.raises(CorruptData):
            Keys(name, KEY).unseal(kind, identifier, sealed)


def test_a_well_sealed_forgery_does_not_match_its_address(tmp_path):
    public = open_store(tmp_path).public_vault()
    with public.writer() as writer:
        writer.copy(bytes(32), Kind.CHUNK, b"forged")
        writer.commit()
    with pytest.raises(CorruptData):
        public.read_bytes("0" * 64)


@pytest.mark.parametrize("name", [b"..", b"a/b", b"", b"a\0"])
def test_a_name_that_would_leave_its_folder_is_refused(name, vault):
    with vault.writer() as writer:
        folder = writer.put_folder({name: Entry(EntryType.FIFO)})
        writer.commit()
    with pytest.raises(CorruptData):
        list(vault.folders.entries(folder))


def test_saving_again_heals_damage_that_a_read_found(tmp_path):
    vault = lay_out(tmp_path, pack=PACK[:-1] + bytes([PACK[-1] ^ 1]))
    with pytest.raises(CorruptData, match="in pack sample-0 is damaged"):
        read_all(vault)
    write_sample(vault)
    assert read_all(open_store(tmp_path).vault("tenant", KEY))[1] == CONTENT
