import asyncio
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import pytest

from sandboxes.actions import editing
from sandboxes.stored_files import Download
from tenants.errors import SpaceError
from tests.sandboxes.driving import Box, refused


def test_saving_keeps_the_files_form_and_never_overwrites_a_change(portal):
    box = Box.create(portal, portal.api)
    route = f"/sessions/{box.id}/files"

    def save(text, version):
        return portal.api.put(f"{route}/text?path=menu", json={"text": text, "version": version})

    box.write("menu", b"caf\xe9\r\n")
    opened = box.get("/files/text", path="menu").json()
    assert (opened["text"], opened["encoding"], opened["line_ending"]) == ("café\n", "Latin-1", "CRLF")
    lacking = save("café\nżubr\n", opened["version"])
    assert lacking.status_code == 400 and "Line 2 holds 'ż'" in lacking.text
    with ThreadPoolExecutor(2) as pool:
        replies = list(pool.map(lambda _: save("café\nthé\n", opened["version"]), range(2)))
    assert sorted(reply.status_code for reply in replies) == [200, 409]
    assert box.get("/files", path="menu").content == b"caf\xe9\r\nth\xe9\r\n"

    for data, status in ((b"\0", 415), ("żółć".encode() + b"\xff", 415), (b"x" * (2**20 + 1), 413)):
        box.write("menu", data)
        refused(box.get("/files/text", path="menu"), status)
        refused(save("lost", opened["version"]), 409, "changed")
    portal.api.delete(f"/sessions/{box.id}")


def test_a_file_that_trickles_in_is_given_up_on(monkeypatch):
    async def trickle():
        while True:
            yield await asyncio.sleep(0.01, b"x")

    monkeypatch.setattr(editing, "READ_SECONDS", 0.05)
    monkeypatch.setattr(editing.links, "wait_for", lambda _: SimpleNamespace(run=asyncio.run))
    with pytest.raises(SpaceError) as refusal:
        editing.first_bytes(SimpleNamespace(node_id=None), Download(None, trickle()), 2**20)
    assert refusal.value.code == "unresponsive"
