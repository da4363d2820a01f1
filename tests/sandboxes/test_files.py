import hashlib
import io
import random
import tarfile
import zipfile

import httpx
import pytest

from tests.sandboxes.driving import at, every, ok, refused
from tests.support import eventually
from tests.support.processes import MemoryGrowth

ODD_NAMES = [b"with space", b"new\nline", "café".encode(), b"caf\xe9", b'a+b&c=%41#"<i>', b" edges "]


def _pieces(size, digest):
    source = random.Random(size)
    for start in range(0, size, 1 << 20):
        piece = source.randbytes(min(1 << 20, size - start))
        digest.update(piece)
        yield piece


def _downloaded(api, url):
    digest = hashlib.sha256()
    with api.stream("GET", url) as response:
        assert response.status_code == 200
        for piece in response.iter_bytes():
            digest.update(piece)
    return digest.hexdigest()


@pytest.mark.parametrize("size", [0, 19_000, 200_000_000])
def test_a_file_goes_up_and_down_whole_while_server_memory_stays_flat(portal, box, size):
    digest, url = hashlib.sha256(), at(f"{box.url}/files", "deep/er/data")
    with MemoryGrowth(portal.pid) as in_portal, MemoryGrowth(portal.node_pid) as in_node:
        box.write("deep/er/data", _pieces(size, digest))
        assert _downloaded(box.api, url) == digest.hexdigest()
    assert in_portal.mb < 50 and in_node.mb < 50
    assert box.sh("sha256sum < deep/er/data").split()[0] == digest.hexdigest()
    box.pause()
    with MemoryGrowth(portal.pid) as from_store:
        assert _downloaded(box.api, url) == digest.hexdigest()
    assert from_store.mb < 50 and box.state == "paused"


def test_a_broken_upload_changes_nothing(shared_box):
    def failing():
        yield bytes(3_000_000)
        raise ConnectionAbortedError

    shared_box.write("broken/file", b"before")
    with pytest.raises(ConnectionAbortedError):
        shared_box.write("broken/file", failing())
    eventually(lambda: shared_box.sh("ls -A broken") == "file\n")
    assert shared_box.read("broken/file") == b"before"


def test_abandoned_downloads_use_up_no_streams(shared_box):
    shared_box.sh("truncate -s 1G hollow")
    for _ in range(140):
        with shared_box.api.stream("GET", at(f"{shared_box.url}/files", "hollow")) as response:
            assert response.status_code == 200


def test_a_download_that_is_cut_short_does_not_look_whole(box):
    box.sh("truncate -s 2G hollow")
    with box.api.stream("GET", at(f"{box.url}/files", "hollow")) as response:
        box.pause()
        with pytest.raises(httpx.TransportError):
            for _ in response.iter_raw():
                pass


def test_stat_make_move_and_delete(shared_box):
    box = shared_box
    assert ok(box.api.post(at(f"{box.url}/files/mkdir", "made/inner")))["type"] == "folder"
    box.write("~/made/a", b"12345")
    box.write("made/b", b"other")
    entry = ok(box.get("/files/stat", path="made/a"))
    assert (entry["path"], entry["type"], entry["size"]) == ("/home/user/made/a", "file", 5)

    refused(box.post("/files/move", source="made/a", destination="made/b"), 409, "exists")
    ok(box.post("/files/move", source="made/a", destination="made/b", overwrite=True))
    assert box.read("made/b") == b"12345" and not box.has("made/a")
    ok(box.api.delete(at(f"{box.url}/files", "made")), 204)
    refused(box.api.delete(at(f"{box.url}/files", "made")), 404, "not_found")


@pytest.mark.parametrize("paused", [False, True])
def test_odd_names_can_be_listed_shown_and_used(box, paused):
    for name in ODD_NAMES:
        box.write(b"odd\xff/" + name, name)
    ok(box.post("/files/move", source="odd%FF/caf%E9", destination="odd%FF/th%E9", encoded=True))
    if paused:
        box.pause()
    entries = every(box.api, at(f"{box.url}/files/list", b"odd\xff") + "&limit=2")
    assert "/home/user/odd\\xff/th\\xe9" in [each["path"] for each in entries]
    contents = [ok(box.api.get(f"{box.url}/files?path={each['path_encoded']}")) for each in entries]
    assert sorted(contents) == sorted(ODD_NAMES)
    assert box.state == ("paused" if paused else "running")


def test_the_store_answers_for_a_paused_session_as_its_sandbox_did(box):
    box.sh("mkdir -p d/empty many; echo hi > d/file; ln -s file d/link; touch many/{1..1001}")
    box.sh("touch -hd 2021-02-03 d/*")
    calls = [
        ("/files/list", {"path": "d"}),
        ("/files/stat", {"path": "d/link"}),
        ("/files/stat", {"path": "d/../d/file"}),
        ("/files", {"path": "d/link"}),
        ("/files", {"path": "/etc/debian_version"}),
        ("/files", {"path": "d"}),
        ("/files", {"path": "d/missing"}),
        ("/files/list", {"path": "d/file"}),
    ]

    def answers():
        replies = [box.get(route, **params) for route, params in calls]
        names = [each["name"] for each in every(box.api, f"{box.url}/files/list", path="many", limit=1000)]
        assert names == sorted(map(str, range(1, 1002)))
        return [each.text if each.is_success else each.json()["error"]["code"] for each in replies]

    live = answers()
    assert live[-3:] == ["is_a_folder", "not_found", "not_a_folder"]
    box.pause()
    assert answers() == live and box.state == "paused"


@pytest.mark.parametrize("path", ["/tmp/note", "to-folder/note", "to-file"])
def test_reading_what_only_memory_holds_wakes_the_session(box, path):
    box.sh("echo hi > /tmp/note; ln -s /tmp to-folder; ln -s /tmp/note to-file")
    box.pause()
    assert box.read(path) == b"hi\n"


def test_a_download_cannot_run_in_the_portals_origin(shared_box):
    name = 'x".html\r\nSet-Cookie: a=b'
    shared_box.write(name, b"<script>alert(1)</script>")
    headers = shared_box.get("/files", path=name).headers
    assert headers["content-type"] == "application/octet-stream"
    assert headers["content-disposition"].startswith("attachment;")
    assert headers["x-content-type-options"] == "nosniff"
    assert "sandbox" in headers["content-security-policy"] and "set-cookie" not in headers


@pytest.mark.parametrize("form", ["tar", "tar.gz", "zip"])
def test_a_folder_goes_down_and_up_as_an_archive(shared_box, form):
    shared_box.sh("mkdir -p project/empty; echo hi > project/é.txt")
    archive = ok(shared_box.get("/files/archive", path="project", format=form))
    with (zipfile.ZipFile if form == "zip" else lambda file: tarfile.open(fileobj=file))(
        io.BytesIO(archive)
    ) as opened:
        names = opened.namelist() if form == "zip" else opened.getnames()
    assert any(name.endswith("é.txt") for name in names)
    reply = ok(shared_box.api.put(at(f"{shared_box.url}/files/archive", f"copy-{form}"), content=archive))
    assert reply["path"] == f"/home/user/copy-{form}"
    shared_box.sh(f"diff -r project copy-{form}")


def test_bad_file_calls_name_their_cause(shared_box):
    box = shared_box
    for path in ("", "a\0b", "x" * 256, "x/" * 2048):
        assert refused(box.api.put(at(f"{box.url}/files", path), content=b"x"), 400)["field"] == "path"
    assert refused(box.get("/files"), 400)["field"] == "path"
    assert refused(box.get("/files/list", cursor="é"), 400)["field"] == "cursor"
    assert refused(box.get("/files/list", limit=0), 400)["field"] == "limit"
    assert refused(box.get("/files/archive", format="rar"), 400)["field"] == "format"
    assert (
        refused(box.post("/files/move", source="a", destination="%00", encoded=True), 400)["field"]
        == "destination"
    )
    refused(box.api.put(at(f"{box.url}/files/archive", "junk"), content=b"junk"), 400, "invalid")
    refused(box.api.put(at(f"{box.url}/files", "/etc"), content=bytes(5_000_000)), 400, "is_a_folder")
    assert "\\xff" in refused(box.api.get(at(f"{box.url}/files", b"\xff")), 404)["message"]
