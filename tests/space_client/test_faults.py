"""Broken connections, refusals and hostile archives."""

import io
import socket
import threading
from contextlib import closing, suppress
from tarfile import LNKTYPE, SYMTYPE

import pytest

from space_client import ApiError, Client, ClientError, Unreachable
from space_client.local_files import unpack
from tests.builds.images import tar
from tests.clients.outside import TcpMock, copy
from tests.support.mocks import Mock


@pytest.fixture
def flaky(portal):
    """A client whose connection breaks, once, in place of the reply's piece that holds `flaky.cut_at`."""

    def relay(connection):
        with suppress(OSError), socket.create_connection(("127.0.0.1", portal.port)) as upstream:
            threading.Thread(target=copy, args=(connection, upstream), daemon=True).start()
            while data := upstream.recv(65536):
                if client.cut_at and client.cut_at in data:
                    client.cut_at = None
                    break
                connection.sendall(data)
            for end in (connection, upstream):
                end.shutdown(socket.SHUT_RDWR)

    with TcpMock(relay) as proxy, Client(f"http://127.0.0.1:{proxy.port}", portal.api_key) as client:
        client.cut_at = None
        yield client


def test_a_lost_reply_does_no_work_twice_and_loses_no_output(flaky):
    flaky.cut_at = b"201 Created"
    with flaky.create_session("made-once") as session:
        assert (flaky.cut_at, len(list(flaky.sessions("made-once")))) == (None, 1)

        def go_on(output):
            if output.text == "one\n":
                flaky.cut_at = b"dHdvCg=="
                session.write("go", "")

        script = "echo one; until [ -e go ]; do sleep 0.02; done; echo two"
        assert (session.run(script, on_output=go_on).stdout, flaky.cut_at) == ("one\ntwo\n", None)

        flaky.cut_at = b"200 OK"
        with pytest.raises(Unreachable):
            session.run("echo ran >> count")
        assert session.run("until [ -s count ]; do sleep 0.02; done; cat count").stdout == "ran\n"

        latest = flaky.request("GET", "/events", session=session.id)["cursor"]
        for name in ("first", "second"):
            session.snapshot(name, memory=False)
        flaky.cut_at = b'"second"'
        with closing(flaky.events("snapshot", after=latest, session=session.id)) as events:
            named = filter(None, (each.data["name"] for each in events))
            assert ([next(named), next(named)], flaky.cut_at) == (["first", "second"], None)


def test_a_refusal_is_repeated_only_when_the_portal_asks_for_that():
    refusal = b'{"error": {"code": "c", "message": "m"}}'
    answers = [
        (429, {"Retry-After": "0"}, refusal),
        (200, {}, b"1"),
        (503, {}, refusal),
        (502, {}, b"<html>"),
    ]
    with (
        Mock(lambda seen: answers.pop(0), tls=False) as mock,
        Client(f"http://127.0.0.1:{mock.port}", "k") as client,
    ):
        assert client.request("POST", "/x") == 1
        for error in (ApiError, Unreachable):
            with pytest.raises(error):
                client.request("POST", "/x")
    assert len(mock.seen) == 4


@pytest.mark.parametrize(
    "name", ["../outside/file", "OUTSIDE/file", "own-link/file", "own-link/new/deep", "hard"]
)
def test_a_sandboxs_archive_writes_nothing_outside_its_folder(tmp_path, name):
    for folder in (outside := tmp_path / "outside", into := tmp_path / "into"):
        folder.mkdir()
    (outside / "file").write_text("mine")
    (into / "own-link").symlink_to(outside)
    (into / "file").symlink_to(outside / "file")
    content = (LNKTYPE, str(outside / "file")) if name == "hard" else b"x"
    with pytest.raises(ClientError):
        unpack(io.BytesIO(tar({"file": b"x", name.replace("OUTSIDE", str(outside)): content})), into)
    assert [(each.name, each.read_text()) for each in outside.iterdir()] == [("file", "mine")]


def test_links_that_lead_out_of_a_download_are_left_out(tmp_path):
    kept = {"a/up": "..", "a/b": "../c/d"}
    unsafe = {"root": "/", "parent": "..", "a/far": "../../x", "chained": "a/up/.."}
    archive = tar({name: (SYMTYPE, target) for name, target in (kept | unsafe).items()})
    assert unpack(io.BytesIO(archive), tmp_path) == list(unsafe)
    assert {name: str((tmp_path / name).readlink()) for name in kept} == kept
