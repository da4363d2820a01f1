"""Broken connections, refusals and hostile archives."""

import io
import socket
import threading
from contextlib import closing, suppress
from tarfile import DIRTYPE, LNKTYPE, SYMTYPE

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
    "entries",
    [
        {"../outside/file": b"x"},
        {"OUTSIDE/file": b"x"},
        {"link": (SYMTYPE, "OUTSIDE"), "link/file": b"x"},
        {"link": (SYMTYPE, "OUTSIDE"), "link/new/deep": (DIRTYPE, "")},
        {"hard": (LNKTYPE, "OUTSIDE/file")},
    ],
)
def test_a_sandboxs_archive_cannot_reach_outside_its_folder(tmp_path, entries):
    (outside := tmp_path / "outside").mkdir()
    (outside / "file").write_text("mine")

    def placed(value):
        return value if isinstance(value, bytes) else (value[0], value[1].replace("OUTSIDE", str(outside)))

    archive = tar({name.replace("OUTSIDE", str(outside)): placed(value) for name, value in entries.items()})
    with pytest.raises(ClientError):
        unpack(io.BytesIO(archive), tmp_path / "into")
    unpack(io.BytesIO(tar({"file": (SYMTYPE, str(outside / "file")), "./file": b"x"})), tmp_path / "into")
    assert [(each.name, each.read_text()) for each in outside.iterdir()] == [("file", "mine")]
