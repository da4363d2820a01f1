import asyncio
import random

import pytest

from space_runtime.wire import Channel, ProtocolError, WireError, relay
from space_runtime.wire.channel import NARROW_WINDOW, WINDOW
from space_runtime.wire.framing import MAX_PAYLOAD, Frame, Kind


def connect(handler, **options):
    soon = asyncio.get_running_loop().call_soon
    client = Channel(lambda data: soon(server.feed, data), dialer=True)
    server = Channel(lambda data: soon(client.feed, data), dialer=False, handler=handler, **options)
    return client


async def settle():
    for _ in range(200):
        await asyncio.sleep(0)


async def echo(stream):
    async for item in stream:
        await stream.send(item)


async def test_interleaved_streams_keep_their_own_bytes_through_a_relay():
    inner = connect(echo)

    async def pass_on(outer):
        with inner.open(outer.op) as stream:
            await relay(outer, stream)

    client = connect(pass_on)

    async def round_trip(seed):
        dice = random.Random(seed)
        pieces = [dice.randbytes(dice.choice([1, 500, MAX_PAYLOAD, MAX_PAYLOAD + 1])) for _ in range(25)]
        with client.open("echo") as stream:

            async def send():
                for piece in pieces:
                    await stream.send(piece)
                stream.end()

            sender = asyncio.create_task(send())
            assert b"".join([item async for item in stream]) == b"".join(pieces)
            await sender

    await asyncio.gather(*map(round_trip, range(6)))


async def test_names_that_are_not_utf8_survive():
    async def reflect(stream):
        return stream.args

    name = 'caf\udce9 \\\udcff é "\n😀'
    assert await connect(reflect).call("reflect", name=name) == {"name": name}


@pytest.mark.parametrize(("narrow", "bound"), [(False, WINDOW), (True, NARROW_WINDOW + 1000)])
async def test_a_reader_that_stalls_holds_up_only_its_own_sender(narrow, bound):
    sent = 0

    async def serve(stream):
        nonlocal sent
        if stream.op == "ping":
            return {"pong": True}
        if narrow:
            stream.narrow()
        while True:
            await stream.send(bytes(1000))
            sent += 1000

    client = connect(serve)
    with client.open("flood") as flood:
        await settle()
        assert bound / 2 < sent <= bound
        assert await client.call("ping") == {"pong": True}
        for _ in range(3 * bound // 1000):
            assert await flood.receive() == bytes(1000)


async def test_what_was_sent_is_read_before_the_error():
    async def fail(stream):
        await stream.send(b"first")
        raise WireError("not_found", "No such thing.")

    with connect(fail).open("fail") as stream:
        await settle()
        assert await stream.receive() == b"first"
        with pytest.raises(WireError, match="No such thing") as caught:
            await stream.receive()
    assert caught.value.code == "not_found"


async def test_an_unexpected_failure_does_not_reveal_its_text():
    async def crash(stream):
        raise ValueError("hunter2")

    with pytest.raises(WireError) as caught:
        await connect(crash).call("crash")
    assert caught.value.code == "internal"
    assert "hunter2" not in caught.value.message


async def test_an_abandoned_upload_never_looks_finished():
    outcome = []

    async def take(stream):
        try:
            async for _ in stream:
                pass
            outcome.append("finished")
        except asyncio.CancelledError:
            outcome.append("cancelled")

    with connect(take).open("take") as stream:
        await stream.send(b"half")
        await settle()
    await settle()
    assert outcome == ["cancelled"]


async def test_a_lost_link_fails_open_and_later_calls():
    client = connect(echo)
    waiting = asyncio.create_task(client.call("echo"))
    await settle()
    client.close(WireError("interrupted", "Gone."))
    for call in (waiting, client.call("echo")):
        with pytest.raises(WireError, match="Gone"):
            await call


async def test_too_many_streams_are_refused_one_by_one():
    client = connect(echo, max_incoming=1)
    with client.open("echo") as first:
        with pytest.raises(WireError, match="More than 1"):
            await client.call("echo")
        await first.send(b"still here")
        assert await first.receive() == b"still here"


@pytest.mark.parametrize(
    "frames",
    [
        [Frame(Kind.DATA, 1, bytes(MAX_PAYLOAD))] * 4,
        [Frame(Kind.DATA, 1)] * 20_000,
        [Frame(Kind.CREDIT, 1, (1).to_bytes(4))],
        [Frame(Kind.OPEN, 2, b'{"op": "anything", "args": {}}')],
        [Frame(Kind.CLOSE, 1, b"[" * 100_000)],
        [Frame(Kind.CLOSE, 1, b'{"code": 1, "message": null}')],
    ],
    ids=["over the window", "empty frames", "unearned credit", "uninvited", "deep JSON", "wrong types"],
)
async def test_a_peer_that_breaks_the_rules_loses_the_link(frames):
    channel = Channel(lambda data: None, dialer=True)
    channel.open("listen")
    with pytest.raises(ProtocolError):
        channel.feed(b"".join(frame.encode() for frame in frames))
