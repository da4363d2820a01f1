"""A secret that a server repeats never reaches the sandbox."""

import asyncio
import gzip
import html
import json
import os
import random
import re
import tracemalloc
import zlib
from base64 import b64encode, urlsafe_b64encode
from contextlib import suppress
from urllib.parse import quote, quote_plus

import httpx
import pytest
from websockets.asyncio.client import connect
from websockets.asyncio.server import serve

from space_runtime.node.gateway import limits
from space_runtime.node.gateway.codings import Packer, Unpacker
from space_runtime.node.gateway.frames import FrameMasker
from space_runtime.node.gateway.masking import Masker, Secrets
from tests.runtime.gateway.harness import SECRET, chunk, head_of, request, rest_of, trusting
from tests.support import mocks

RAW = SECRET.encode()
STARS = b"*" * len(RAW)
PACKERS = {
    "gzip": lambda data: gzip.compress(data[:9]) + gzip.compress(data[9:]),
    "deflate": zlib.compress,
    "Deflate": lambda data: zlib.compress(data, wbits=-15),
}


def cut(data, chance):
    places = sorted(chance.randrange(len(data) + 1) for _ in range(chance.randrange(12)))
    return [data[start:end] for start, end in zip([0, *places], [*places, len(data)], strict=True)]


def test_masking_is_the_same_however_a_body_is_cut():
    chance = random.Random(4)
    for _ in range(1500):
        # So few letters make secrets that overlap themselves and each other.
        words = [bytes(chance.choices(b"ab", k=chance.randint(4, 9))) for _ in range(2)]
        body = b"".join(chance.choices([*words, b"a", b"b", b"\n", b" ", words[0][:3]], k=20))
        expected = bytearray(body)
        for word in words:
            for found in re.finditer(b"(?=%s)" % word, body):
                expected[found.start() : found.start() + len(word)] = b"*" * len(word)
        masker = Masker(Secrets(words))
        parts = [masker.feed(part) for part in cut(body, chance)]
        assert b"".join(parts) + masker.finish() == expected


def test_what_is_kept_back_does_not_confirm_a_guess():
    right, wrong = (Masker(Secrets([RAW])).feed(b"." * 999 + guess) for guess in (RAW[:5], b"zzzzz"))
    assert right == wrong


@pytest.mark.parametrize("secret", [SECRET, 'pä ss"<&>\\w=rd~/+?>>>'])
def test_the_usual_encodings_are_masked(secret):
    secrets, raw = Secrets([secret.encode()]), secret.encode()
    in_json = json.dumps(secret)[1:-1]
    forms = [quote(secret), quote(secret, safe=""), quote_plus(secret), html.escape(secret), raw.hex()]
    forms += [in_json, in_json.replace("/", "\\/"), json.dumps(raw.decode("latin-1"))[1:-1]]
    for form in [*forms, b64encode(raw).decode(), quote(b64encode(raw), safe="")]:
        assert secrets.mask(f"({form})".encode()) == f"({'*' * len(form.encode())})".encode()
    for encode in (b64encode, urlsafe_b64encode):
        for before in (b"me:", b"you:", b"them:"):
            assert secrets.mask(encode(before + raw + b"!")).count(b"*") >= len(raw) * 4 // 3 - 1


@pytest.mark.parametrize("coding", PACKERS)
def test_unpacking_is_the_same_however_a_body_is_cut(coding):
    chance = random.Random(5)
    for size in (10, 5000, 256 * 1024 + 9, 600_000):
        body, unpacker = (
            chance.randbytes(10) * (size // 10) + bytes(size % 10),
            Unpacker(coding.lower().encode()),
        )
        packed = PACKERS[coding](body)
        parts = [packed[:1], *cut(packed[1:], chance)]
        assert b"".join(piece for part in parts for piece in unpacker.feed(part)) == body
        unpacker.finish()


def test_websocket_frames_are_masked_however_they_are_cut():
    chance, long = random.Random(6), RAW + bytes(300)
    whole = b"\x89\x04ping\x82\x7e" + len(long).to_bytes(2) + long + b"\x81\x00"
    for _ in range(200):
        masker = FrameMasker(Secrets([RAW]))
        assert b"".join(map(masker.feed, cut(whole, chance))) == whole.replace(RAW, STARS)


async def test_every_part_of_a_reply_is_masked(session):
    async def server(reader, writer):
        await head_of(reader)
        writer.write(b"HTTP/1.1 103 %s\r\nLink: %s\r\n\r\n" % (RAW, RAW))
        writer.write(b"HTTP/1.1 401 %s\r\nX-Echo: %s\r\nTransfer-Encoding: chunked\r\n\r\n" % (RAW, RAW))
        writer.write(chunk(b"bad " + RAW[:9]))
        await asyncio.sleep(limits.QUIET_SECONDS * 1.5)
        writer.write(b"".join(chunk(bytes([each])) for each in RAW[9:]) + b"0\r\nX-Last: %s\r\n\r\n" % RAW)

    # Bound to the host, though not sent with this request.
    session.grant(place := await session.server(server), only={"paths": ("/elsewhere",)})
    session.allow(place)
    reader, writer = await session.tunnel(place)
    writer.write(request(place, "GET /", "Connection: close"))
    reply = re.sub(rb"\r\n[0-9a-f]+\r\n", b"", await rest_of(reader))
    assert reply.count(STARS) == 6 and RAW[:4] not in reply and RAW[-4:] not in reply


async def test_a_broken_reply_is_not_quoted(session):
    async def server(reader, writer):
        writer.write(RAW + b"\r\n\r\n")

    session.grant(place := await session.server(server))
    reply = await session.client().get(f"https://{place}")
    assert reply.status_code == 502 and SECRET not in reply.text + str(await session.logged())


@pytest.mark.parametrize("coding", ["identity", *PACKERS])
@pytest.mark.parametrize("held", [True, False])
async def test_compressed_replies_are_masked(session, mock, monkeypatch, coding, held):
    monkeypatch.setattr(limits, "MAX_HELD_BODY_BYTES", 10**7 if held else 1000)
    body = RAW + os.urandom(400_000) + RAW
    packed = PACKERS.get(coding, bytes)(body)
    answers = {"/": packed, "/chunked": [packed[:20], packed[20:]]}
    session.grant(api := mock(lambda seen: (200, {"Content-Encoding": coding}, answers[seen.target])))
    client = session.client(headers={"Accept-Encoding": "br, gzip;q=0.5, *"})
    for path in answers:
        assert (await client.get(api.url + path)).content == body.replace(RAW, STARS)
    assert api.seen[0].headers["Accept-Encoding"] == "gzip;q=0.5"


async def test_a_clean_compressed_reply_keeps_its_bytes(session, mock):
    packed = gzip.compress(os.urandom(600_000))
    session.grant(api := mock(lambda seen: (200, {"Content-Encoding": "gzip", "Content-MD5": "x"}, packed)))
    async with session.client().stream("GET", api.url) as reply:
        assert b"".join([part async for part in reply.aiter_raw()]) == packed
    assert (reply.headers["Content-Length"], reply.headers["Content-MD5"]) == (str(len(packed)), "x")


@pytest.mark.parametrize(
    ("status", "coding", "body"),
    [(200, "br", RAW), (200, "gzip", RAW), (200, "gzip, gzip", RAW), (206, "gzip", gzip.compress(RAW)[:-4])],
    ids=["unknown", "damaged", "twice", "part"],
)
async def test_what_cannot_be_searched_is_withheld(session, mock, status, coding, body):
    session.grant(api := mock(lambda seen: (status, {"Content-Encoding": coding}, body)))
    reply = await session.client().get(api.url)
    assert (reply.status_code, reply.headers["X-Space-Refusal"]) == (502, "unmaskable")


@pytest.mark.parametrize("coding", ["gzip", "deflate"])
async def test_a_bomb_is_neither_held_nor_unpacked_to_its_end(session, mock, monkeypatch, coding):
    monkeypatch.setattr(limits, "FREE_UNPACKED_BYTES", 20 * limits.MIB)
    monkeypatch.setattr(limits, "MAX_UNPACKED_RATIO", 1)
    bomb = PACKERS[coding](bytes(16 * limits.MIB)) * 64
    session.grant(api := mock(lambda seen: (200, {"Content-Encoding": coding}, bomb)))
    tracemalloc.start()
    try:
        assert "unpacks to too much" in (await session.client().get(api.url)).text
        assert tracemalloc.get_traced_memory()[1] < 60 * limits.MIB
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("coding", ["identity", "gzip", "deflate"])
@pytest.mark.parametrize("kind", ["text/event-stream", "text/plain"])
async def test_each_event_arrives_before_the_next_is_sent(session, monkeypatch, coding, kind):
    is_sse, arrived = kind == "text/event-stream", asyncio.Queue()
    monkeypatch.setattr(limits, "QUIET_SECONDS", 600 if is_sse else 0.01)
    events = [b"data: %s\n\n" % each if is_sse else each + b"\n" for each in (b"one", RAW, b"sk")]
    pack = bytes if coding == "identity" else Packer(coding.encode()).feed

    async def server(reader, writer):
        writer.write(
            f"HTTP/1.1 200 OK\r\nContent-Type: {kind}\r\nContent-Encoding: {coding}\r\n\r\n".encode()
        )
        for event in events:
            writer.write(pack(event))
            await arrived.get()
        await reader.read()

    session.grant(place := await session.server(server))
    async with session.client().stream("GET", f"https://{place}") as reply:
        parts = reply.aiter_bytes()
        for event in events:
            assert await anext(parts) == event.replace(RAW, STARS)
            arrived.put_nowait(None)
        await parts.aclose()


async def test_a_server_that_echoes_a_guess_and_stalls_does_not_confirm_it(session):
    async def server(reader, writer):
        guess = (await head_of(reader)).split()[1][1:]
        writer.write(b"HTTP/1.1 200 OK\r\n\r\n" + b"." * 999 + guess)
        await reader.read()

    async def received(guess):
        async with session.client().stream("GET", f"https://{place}/{guess}") as reply:
            got = await anext(parts := reply.aiter_raw())
            with suppress(TimeoutError):
                async with asyncio.timeout(3 * limits.QUIET_SECONDS):
                    got += await anext(parts)
        return got

    session.grant(place := await session.server(server))
    right, wrong = await received(SECRET[:4]), await received("zzzz")
    assert right == wrong != b""


async def test_ranges_are_honoured_but_cannot_slice_a_secret(session, mock):
    stored = os.urandom(3000) + RAW + os.urandom(3000)
    masked, size = stored.replace(RAW, STARS), len(stored)

    def answer(seen):
        if not seen.headers["Range"]:
            return 200, {}, stored
        first, last = seen.headers["Range"].removeprefix("bytes=").split("-")
        start = int(first) if first else max(0, size - int(last))
        end = min(size - 1, int(last)) if first and last else size - 1
        return 206, {"Content-Range": f"bytes {start}-{end}/{size}"}, stored[start : end + 1]

    session.grant(api := mock(answer))
    client = session.client()
    for asked, start, end in [
        ("0-9", 0, 10),
        ("3004-3006", 3004, 3007),
        ("2000-3010", 2000, 3011),
        ("3010-", 3010, size),
        ("-3005", size - 3005, size),
        ("5000-99999", 5000, size),
    ]:
        reply = await client.get(api.url, headers={"Range": f"bytes={asked}"})
        assert (reply.status_code, reply.headers["Content-Range"]) == (206, f"bytes {start}-{end - 1}/{size}")
        assert reply.content == masked[start:end]
    assert (await client.get(api.url, headers={"Range": f"bytes={size}-"})).status_code == 416
    assert (await client.get(api.url, headers={"Range": "bytes=3000-3003,3004-3007"})).content == masked


async def test_websocket_messages_are_masked_across_fragments(session):
    async def tell(socket):
        token = socket.request.headers["Authorization"]
        await socket.send(f"é {token}")
        await socket.send([f"é {token[:12]}", "", token[12:20], token[20:]])
        await socket.send(bytes(70_000) + token.encode())
        await socket.close(reason=token)

    async with serve(tell, "127.0.0.1", 0, ssl=mocks.server_context()) as server:
        session.grant(place := f"api.mock.test:{server.sockets[0].getsockname()[1]}")
        async with connect(
            f"wss://{place}", proxy=f"http://127.0.0.1:{session.port}", ssl=trusting()
        ) as socket:
            messages = [message async for message in socket]
    masked = f"Bearer {STARS.decode()}"
    assert messages == [f"é {masked}", f"é {masked}", bytes(70_000) + masked.encode()]
    assert socket.close_reason == masked


async def test_the_start_of_a_secret_is_not_released_by_a_broken_connection(session):
    async def server(reader, writer):
        await head_of(reader)
        writer.write(b"HTTP/1.1 200 OK\r\nContent-Length: 99\r\n\r\nline\n" + RAW[:-1])

    session.grant(place := await session.server(server))
    parts = []
    with pytest.raises(httpx.TransportError):
        async with session.client().stream("GET", f"https://{place}") as reply:
            async for part in reply.aiter_raw():
                parts.append(part)
    assert parts == [b"line\n"]
