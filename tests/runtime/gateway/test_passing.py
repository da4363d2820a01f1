"""What is allowed passes as it was sent, and as it comes."""

import asyncio
import gzip
import os

import httpx
import pytest
from websockets.asyncio.client import connect
from websockets.asyncio.server import serve

from tests.runtime.gateway.harness import chunk, head_of, request, rest_of, trusting
from tests.support import mocks

OK = b"HTTP/1.1 200 OK\r\nContent-Length: 2\r\n\r\nok"
CHUNKED = b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n"


@pytest.mark.parametrize("tls", [True, False])
async def test_large_bodies_pass_both_ways_on_one_kept_connection(session, mock, tls):
    api = mock(lambda seen: (200, {}, seen.body), tls=tls)
    session.allow(api)
    client, body = session.client(), os.urandom(5_000_000)

    async def pieces():
        yield body[:7]
        yield body[7:]

    for content in (body, pieces()):
        assert (await client.post(f"{api.url}/a%2Fb/%7e?q=%20+", content=content)).content == body
    assert [seen.target for seen in api.seen] == ["/a%2Fb/%7e?q=%20+"] * 2
    assert api.connections == 1
    entry = (await session.logged(2))[0]
    assert entry == entry | {"host": api.host, "port": api.port, "method": "POST", "path": "/a%2Fb/%7e"}
    assert entry == entry | {"outcome": "allowed", "status": 200, "sent": len(body), "received": len(body)}
    assert session.counted > 4 * len(body)


async def test_headers_and_trailers_keep_their_case_and_order(session):
    seen = []

    async def server(reader, writer):
        seen.append(await reader.readuntil(b"X-Sum: 1\r\n\r\n"))
        writer.write(b"HTTP/1.1 103 Early Hints\r\nLink: </a>\r\n\r\n")
        writer.write(
            b"HTTP/1.1 299 Quite Fine\r\nset-COOKIE: a\r\nSet-Cookie: b\r\nTransfer-Encoding: chunked\r\n\r\n"
        )
        writer.write(chunk(b"hi") + b"0\r\nX-Sum: 2\r\n\r\n")

    session.allow(place := await session.server(server))
    reader, writer = await session.tunnel(place)
    kept = ("x-ODD: 1", "Transfer-Encoding: chunked", "X-odd: 2")
    body = chunk(b"up") + b"0\r\nX-Sum: 1\r\n\r\n"
    hop = ("Proxy-Authorization: Basic eA==", "Connection: x-hop, host, transfer-encoding", "X-Hop: 1")
    writer.write(request(place, "PUT //a/../b", *kept, *hop) + body)
    assert await head_of(reader) == b"HTTP/1.1 103 Early Hints\r\nLink: </a>\r\n\r\n"
    assert (await head_of(reader)).startswith(
        b"HTTP/1.1 299 Quite Fine\r\nset-COOKIE: a\r\nSet-Cookie: b\r\n"
    )
    assert await head_of(reader) == chunk(b"hi") + b"0\r\nX-Sum: 2\r\n\r\n"
    assert seen == [request(place, "PUT //a/../b", *kept) + body]


async def test_compression_head_and_redirects_are_left_to_the_client(session, mock):
    packed, elsewhere = gzip.compress(b"text" * 99), mock(name="other")
    api = mock(lambda seen: (302, {"Content-Encoding": "gzip", "Location": elsewhere.url}, packed))
    session.allow(api, elsewhere)
    client = session.client()
    assert (await client.head(api.url)).headers["Content-Length"] == str(len(packed))
    async with client.stream("GET", api.url, headers={"Accept-Encoding": "br, gzip"}) as reply:
        assert b"".join([part async for part in reply.aiter_raw()]) == packed
    assert (reply.status_code, api.seen[1].headers["Accept-Encoding"]) == (302, "br, gzip")
    assert (api.connections, elsewhere.connections) == (1, 0)


async def test_a_server_may_answer_while_it_reads(session):
    async def server(reader, writer):
        await head_of(reader)
        writer.write(CHUNKED)
        while True:
            writer.write(await reader.read(100))

    session.allow(place := await session.server(server))
    reader, writer = await session.tunnel(place)
    writer.write(request(place, "POST /", "Transfer-Encoding: chunked"))
    await head_of(reader)
    for piece in (chunk(b"one"), chunk(b"two")):
        writer.write(piece)
        assert await reader.readexactly(len(piece)) == piece


async def test_a_client_that_does_not_read_holds_the_server_back(session):
    written = 0

    async def server(reader, writer):
        nonlocal written
        writer.write(b"HTTP/1.1 200 OK\r\n\r\n")
        while written < 200:
            writer.write(bytes(2**20))
            await writer.drain()
            written += 1

    session.allow(place := await session.server(server, tls=False))
    reader, writer = await session.connect(place)
    writer.write(request(place))
    await head_of(reader)
    before = -1
    while before != written:
        before = written
        await asyncio.sleep(0.2)
    assert written < 60


@pytest.mark.parametrize("accepts", [True, False])
async def test_the_server_decides_on_expect_continue(session, accepts):
    async def server(reader, writer):
        assert b"Expect: 100-continue" in await head_of(reader)
        if accepts:
            writer.write(b"HTTP/1.1 100 Continue\r\n\r\n")
            await reader.readexactly(4)
        writer.write(OK if accepts else b"HTTP/1.1 401 No\r\nContent-Length: 0\r\n\r\n")

    session.allow(place := await session.server(server))
    reader, writer = await session.tunnel(place)
    writer.write(request(place, "PUT /", "Expect: 100-continue", "Content-Length: 4"))
    if accepts:
        assert (await head_of(reader)).startswith(b"HTTP/1.1 100 ")
        writer.write(b"body")
    assert (await head_of(reader)).startswith(b"HTTP/1.1 200 " if accepts else b"HTTP/1.1 401 ")


async def test_an_early_reply_reaches_a_client_that_is_still_sending(session):
    async def server(reader, writer):
        await head_of(reader)
        writer.write(b"HTTP/1.1 413 Too Much\r\nContent-Length: 2\r\n\r\nno")

    session.allow(place := await session.server(server, tls=False))
    reply = await session.client().post(f"http://{place}", content=bytes(30_000_000))
    assert (reply.status_code, reply.text) == (413, "no")


@pytest.mark.parametrize("closes", ["at once", "on the next request"])
async def test_a_kept_connection_that_the_server_closed_is_replaced(session, closes):
    async def server(reader, writer):
        await head_of(reader)
        writer.write(OK)
        if closes != "at once":
            await head_of(reader)

    session.allow(place := await session.server(server))
    client = session.client()
    assert [(await client.get(f"https://{place}")).text for _ in range(3)] == ["ok"] * 3


async def test_a_post_is_never_sent_twice(session):
    posts = []

    async def server(reader, writer):
        await head_of(reader)
        writer.write(OK)
        posts.append(await head_of(reader))

    session.allow(place := await session.server(server))
    client = session.client()
    await client.get(f"https://{place}")
    with pytest.raises(httpx.TransportError):
        await client.post(f"https://{place}")
    assert (len(posts), len(session.dialled)) == (1, 1)


async def test_bytes_that_a_server_sends_unasked_answer_no_request(session):
    async def server(reader, writer):
        await head_of(reader)
        writer.write(OK + OK.replace(b"ok", b"no"))
        await reader.read()

    session.allow(place := await session.server(server))
    client = session.client()
    assert [(await client.get(f"https://{place}")).text for _ in range(2)] == ["ok", "ok"]


async def test_a_reply_that_is_cut_short_does_not_look_whole(session):
    async def server(reader, writer):
        await head_of(reader)
        writer.write(CHUNKED + chunk(b"half"))

    session.allow(place := await session.server(server))
    with pytest.raises(httpx.TransportError):
        await session.client().get(f"https://{place}")
    assert (await session.logged())[0]["outcome"] == "failed"


async def test_an_old_client_that_stops_sending_still_gets_its_reply(session, mock):
    session.allow(api := mock(lambda seen: (200, {}, [b"a", b"b"]), tls=False))
    reader, writer = await session.connect()
    writer.write(f"GET {api.url} HTTP/1.0\r\n\r\n".encode())
    writer.write_eof()
    assert (await rest_of(reader)).endswith(b"\r\n\r\nab")
    assert (api.seen[0].target, api.seen[0].headers["Host"]) == ("/", api.place)


async def test_websockets_pass(session):
    async def echo(socket):
        async for message in socket:
            await socket.send(message)

    async with serve(echo, "127.0.0.1", 0, ssl=mocks.server_context()) as server:
        session.allow(place := f"api.mock.test:{server.sockets[0].getsockname()[1]}")
        async with connect(
            f"wss://{place}/live", proxy=f"http://127.0.0.1:{session.port}", ssl=trusting()
        ) as socket:
            assert "permessage-deflate" in socket.response.headers["Sec-WebSocket-Extensions"]
            for message in ("text", os.urandom(300_000)):
                await socket.send(message)
                assert await socket.recv() == message
    entry = (await session.logged())[0]
    assert (entry["protocol"], entry["status"], entry["outcome"]) == ("websocket", 101, "allowed")


async def test_no_other_upgrade_is_offered_to_the_server(session, mock):
    session.allow(api := mock())
    await session.client().get(api.url, headers={"Connection": "Upgrade", "Upgrade": "h2c"})
    assert "Upgrade" not in api.seen[0].headers


@pytest.mark.parametrize("protocol", ["auto", "tcp"])
@pytest.mark.parametrize("greeting", [b"", b"220 ready\r\n"])
async def test_plain_tcp_passes_whoever_speaks_first(session, protocol, greeting):
    async def server(reader, writer):
        writer.write(greeting)
        writer.write((await reader.read()).upper())

    session.allow(place := await session.server(server, tls=False), protocol=protocol)
    for reader, writer in (await session.tunnel(place, tls=False), await session.connect(place)):
        assert await reader.readexactly(len(greeting)) == greeting
        writer.write(b"get key\r\n")
        writer.write_eof()
        assert await rest_of(reader) == b"GET KEY\r\n"
    assert [(each["protocol"], each["sent"]) for each in await session.logged(2)] == [("tcp", 9)] * 2


async def test_a_tcp_rule_leaves_tls_to_the_client(session, mock):
    session.allow(api := mock(), protocol="tcp")
    context = trusting()
    mocks.authority().configure_trust(context)
    _, writer = await session.tunnel(api.place, context=context)
    assert ("DNS", "*.mock.test") in writer.get_extra_info("peercert")["subjectAltName"]


async def test_a_slow_web_client_is_not_taken_for_plain_tcp(session, mock):
    session.allow(api := mock())
    reader, writer = await session.tunnel(api.place, tls=False)
    while not session.dialled:
        await asyncio.sleep(0.02)
    await writer.start_tls(trusting(), server_hostname=api.host)
    writer.write(request(api.place))
    assert (await head_of(reader)).startswith(b"HTTP/1.1 200 ")


@pytest.mark.parametrize("scheme", ["http", "https"])
async def test_the_reserved_name_is_answered_on_the_node(session, scheme):
    reply = await session.client().post(f"{scheme}://space.internal/ask?a=1", content=b"why")
    assert (reply.status_code, reply.json()) == (201, {"method": "POST", "target": "/ask?a=1", "body": "why"})
    assert (
        await session.client().post(f"{scheme}://space.internal/", content=bytes(70_000))
    ).status_code == 413
    assert session.looked_up == session.dialled == []
