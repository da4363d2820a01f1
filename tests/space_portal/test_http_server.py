import hashlib
import json
import select
import time
from contextlib import ExitStack, suppress
from http.client import HTTPResponse

import httpx
import pytest

from tests.support import eventually
from tests.support.processes import MemoryGrowth

MIB = 1024 * 1024


def reply_on(connection):
    response = HTTPResponse(connection)
    response.begin()
    return response.status, response.read()


def error_on(connection):
    status, body = reply_on(connection)
    return status, json.loads(body)["error"]["code"]


def until_closed(connection):
    received = b""
    with suppress(ConnectionError):
        while data := connection.recv(MIB):
            received += data
    return received


def send_until_blocked(connection, most):
    sent = 0
    while sent < most and select.select([], [connection], [], 0.5)[1]:
        sent += connection.send(bytes(min(64 * 1024, most - sent)))
    return sent


@pytest.mark.parametrize("chunked", [False, True])
@pytest.mark.parametrize("size", [0, 19_000, 200 * MIB])
def test_an_upload_arrives_whole_in_flat_memory(probe, size, chunked):
    block = bytes(range(256)) * 4096
    parts = [block] * (size // MIB) + [block[: size % MIB]]
    digest = hashlib.sha256()
    for part in parts:
        digest.update(part)
    headers = {} if chunked else {"Content-Length": str(size)}
    with MemoryGrowth(probe.pid) as growth:
        reply = probe.http.put("/upload/whole", content=iter(parts), headers=headers)
    assert reply.json() == digest.hexdigest()
    assert growth.mb < 15


def test_an_async_view_reads_the_body_too(probe):
    assert probe.http.put("/async-upload", content=bytes(3 * MIB)).json() == {"bytes": 3 * MIB}


def test_the_view_starts_with_the_headers_and_the_sender_waits_for_it(probe):
    size = 100 * MIB
    with probe.ask("PUT /upload/held?hold", f"Content-Length: {size}") as connection:
        probe.wait_for("held", "started")
        sent = send_until_blocked(connection, size)
        assert sent < size // 2
        probe.http.get("/release/held")
        connection.sendall(bytes(size - sent))
        assert reply_on(connection) == (200, b'"%s"' % hashlib.sha256(bytes(size)).hexdigest().encode())


def test_a_stranger_is_refused_without_being_asked_for_the_body(probe):
    with probe.ask("PUT /guarded", f"Content-Length: {500 * MIB}", "Expect: 100-continue") as connection:
        assert connection.recv(12) == b"HTTP/1.1 401"


def test_a_stranger_who_sends_anyway_gets_the_refusal_and_costs_no_memory(probe):
    with MemoryGrowth(probe.pid) as growth:
        reply = probe.http.put("/guarded", content=(bytes(MIB) for _ in range(100)))
    assert reply.status_code == 401
    assert growth.mb < 15


def test_the_body_is_invited_once_the_view_reads(probe):
    with probe.ask("PUT /upload/invited", "Content-Length: 2", "Expect: 100-continue") as connection:
        assert connection.recv(100) == b"HTTP/1.1 100 Continue\r\n\r\n"
        connection.sendall(b"hi")
        assert reply_on(connection)[0] == 200


@pytest.mark.parametrize(
    ("name", "framing", "body"),
    [("cut", "Content-Length: 100", b"half"), ("cut-chunks", "Transfer-Encoding: chunked", b"4\r\nhalf\r\n")],
)
def test_a_client_that_leaves_mid_upload_raises_in_the_reader(probe, name, framing, body):
    with probe.ask(f"PUT /upload/{name}", framing, body=body):
        probe.wait_for(name, "started")
    probe.wait_for(name, "BodyInterrupted")


def test_a_malformed_chunk_raises_in_the_reader(probe):
    with probe.ask("PUT /upload/torn", "Transfer-Encoding: chunked", body=b"1\r\na\r\nzz\r\n") as connection:
        assert error_on(connection) == (400, "invalid")
        probe.wait_for("torn", "BodyInterrupted")


@pytest.mark.parametrize(
    ("line", "length"),
    [("PUT /upload/big?limit=10", 11), ("PUT /upload/big", 10**15), ("POST /echo", 16 * MIB + 1)],
)
def test_a_declared_length_over_the_limit_is_refused_before_any_body(probe, line, length):
    with probe.ask(line, f"Content-Length: {length}") as connection:
        assert error_on(connection) == (413, "too_large")


@pytest.mark.parametrize("kind", ["application/x-www-form-urlencoded", "multipart/form-data; boundary=b"])
def test_a_form_is_small_since_it_is_read_before_sign_in(probe, kind):
    cookie = probe.note("csrf_cookie")
    headers = (f"Content-Type: {kind}", f"Content-Length: {MIB + 1}", f"Cookie: {cookie}={'a' * 32}")
    with probe.ask("POST /form", *headers) as connection:
        assert error_on(connection) == (413, "too_large")


def test_a_chunked_body_is_refused_where_it_passes_the_limit(probe):
    assert probe.http.put("/upload/edge?limit=10", content=iter([bytes(10)])).status_code == 200
    reply = probe.http.put("/upload/edge?limit=10", content=iter([bytes(10), b"!"]))
    assert reply.status_code == 413
    assert "10 bytes" in reply.json()["error"]["message"]


def test_chunked_json_is_parsed(probe):
    assert probe.http.post("/echo", content=iter([b'{"a":', b" 1}"])).json() == {"a": 1}


@pytest.mark.parametrize("kind", ["sync", "async"])
def test_a_download_waits_for_its_reader(probe, kind):
    with (
        MemoryGrowth(probe.pid) as growth,
        probe.http.stream("GET", f"/download/{kind}?mib=200&kind={kind}") as reply,
    ):
        time.sleep(0.5)
        assert probe.note(kind) < 100
        assert sum(map(len, reply.iter_raw())) == 200 * MIB
    assert growth.mb < 15


@pytest.mark.parametrize("kind", ["sync", "async"])
def test_a_reader_that_leaves_ends_the_download(probe, kind):
    with probe.ask(f"GET /download/left-{kind}?mib=1000000000&kind={kind}") as connection:
        connection.recv(1)
        eventually(lambda: probe.note(f"left-{kind}") is not None)  # The headers come before it has begun.
    probe.wait_for(f"left-{kind}", "closed")


@pytest.mark.parametrize("kind", ["sync", "async"])
def test_a_failure_mid_reply_breaks_that_connection_alone(probe, kind):
    with probe.ask(f"GET /wait/bystander-{kind}") as bystander:
        with pytest.raises(httpx.TransportError):
            probe.http.get(f"/download/broken?mib=1&fail&kind={kind}")
        probe.http.get(f"/release/bystander-{kind}")
        assert reply_on(bystander) == (200, b"released")
    probe.wait_for("connections", 1)


def test_a_crash_is_a_json_500_and_its_log_holds_no_query_or_key(probe):
    key = "e2b_" + "ab" * 20
    reply = probe.http.get("/crash?path=private-name", headers={"X-Key": key})
    probe.http.get(f"/{key}")
    assert (reply.status_code, reply.json()["error"]["code"]) == (500, "internal")
    assert "on purpose" not in reply.text
    eventually(lambda: "GET /e2b_[hidden] 404" in probe.log.read_text())
    log = probe.log.read_text()
    assert "RuntimeError: on purpose, at /crash" in log
    assert "private-name" not in log and key not in log


def test_many_slow_views_starve_no_one_and_leave_no_thread(probe):
    with ExitStack() as stack:
        waiting = [stack.enter_context(probe.ask("GET /wait/crowd")) for _ in range(200)]
        probe.wait_for("crowd", [1] * 200)
        assert probe.http.post("/echo", json=[1]).json() == [1]
        probe.http.get("/release/crowd")
        assert {reply_on(connection) for connection in waiting} == {(200, b"released")}
    eventually(lambda: probe.note("threads") < 10)


def test_one_connection_carries_request_after_request(probe):
    unread_body = b"PUT /guarded HTTP/1.1\r\nHost: localhost\r\nContent-Length: 2\r\n\r\n{}"
    head = b"HEAD /state HTTP/1.1\r\nHost: localhost\r\n\r\n"
    last = b"POST /echo HTTP/1.1\r\nHost: localhost\r\nConnection: close\r\nContent-Length: 3\r\n\r\n[7]"
    with probe.dial(unread_body + head + last) as connection:
        replies = until_closed(connection).split(b"HTTP/1.1 ")[1:]
    assert [reply[:3] for reply in replies] == [b"401", b"200", b"200"]
    assert replies[1].endswith(b"\r\n\r\n") and replies[2].endswith(b"[7]")


@pytest.mark.parametrize(
    ("request_bytes", "status"),
    [
        (b"nonsense\r\n\r\n", 400),
        ("GET /state?path=é HTTP/1.1\r\nHost: localhost\r\n\r\n".encode(), 400),
        (b"PUT / HTTP/1.1\r\nHost: localhost\r\nContent-Length: -1\r\n\r\n", 400),
        (
            b"PUT / HTTP/1.1\r\nHost: localhost\r\nContent-Length: 1\r\nTransfer-Encoding: chunked\r\n\r\n",
            400,
        ),
        (b"GET /state HTTP/1.1\r\nHost: elsewhere.example\r\n\r\n", 400),
        (b"GET / HTTP/1.1\r\nHost: localhost\r\nX: " + b"a" * 200_000, 431),
    ],
    ids=["not-http", "raw-accent", "negative-length", "two-framings", "unknown-host", "long-head"],
)
def test_a_malformed_request_gets_a_json_error(probe, request_bytes, status):
    with probe.dial(request_bytes) as connection:
        assert error_on(connection)[0] == status


@pytest.mark.parametrize(
    "parameter", ["charset=hex", "charset=utf-16", "a*=nonsense''%41", "a=" + "b" * 20_000], ids=range(4)
)
def test_a_strange_content_type_is_no_500(probe, parameter):
    reply = probe.http.put(
        "/upload/typed?limit=%39", content=b"x", headers={"Content-Type": f"a/b; {parameter}"}
    )
    assert reply.status_code in (200, 400)


def trickle(connection):
    """A byte at a time until the server has had enough."""
    for _ in range(600):
        if select.select([connection], [], [], 0.1)[0]:
            return
        connection.sendall(b"a")
    pytest.fail("The server let it trickle on.")


def test_headers_that_never_end_are_dropped(impatient):
    with impatient.dial(b"GET / HTTP/1.1\r\nX: ") as connection:
        trickle(connection)
        assert until_closed(connection) == b""


def test_a_body_that_trickles_is_dropped(impatient):
    with impatient.ask("PUT /upload/trickle", "Content-Length: 100000") as connection:
        trickle(connection)
        assert error_on(connection) == (408, "request_timeout")
        impatient.wait_for("trickle", "BodyInterrupted")


def test_only_a_stalled_client_runs_out_of_time_never_a_slow_view(impatient):
    with (
        impatient.ask("GET /wait/long") as slow_view,
        impatient.ask("PUT /upload/long?hold", f"Content-Length: {MIB}", body=bytes(MIB)) as slow_reader,
        impatient.ask("GET /download/stalled?mib=1000"),
    ):
        impatient.wait_for("stalled", "closed")  # That takes ten of the client's timeouts.
        impatient.http.get("/release/long")
        assert reply_on(slow_view) == (200, b"released")
        assert reply_on(slow_reader)[0] == 200
