import asyncio
from contextlib import suppress

import pytest
from websockets.asyncio.client import connect as connect_by_any_route
from websockets.exceptions import ConnectionClosedError, InvalidStatus

from tests.support.processes import MemoryGrowth

MIB = 1024 * 1024
HANDSHAKE = (
    "Upgrade: websocket",
    "Connection: Upgrade",
    "Sec-WebSocket-Version: 13",
    "Sec-WebSocket-Key: AAAAAAAAAAAAAAAAAAAAAA==",
)
PING = b"\x89\x00"


def connect(server, path):
    return connect_by_any_route(server.ws_url + path, proxy=None, ping_interval=None, max_queue=1)


async def test_a_message_at_the_limit_passes_and_a_larger_one_closes_the_socket(probe):
    async with connect(probe, "/echo/limit") as socket:
        await socket.send(bytes(MIB))
        assert await socket.recv() == str(MIB)
        with pytest.raises(ConnectionClosedError) as closed:
            await socket.send([bytes(MIB), b"!"])
            await socket.recv()
    assert closed.value.rcvd.code == 1009


async def test_sending_waits_for_a_slow_reader(probe):
    with MemoryGrowth(probe.pid) as growth:
        async with connect(probe, "/flood/slow") as socket:
            await asyncio.sleep(0.5)
            assert probe.note("slow") < 200
            assert sum([len(await socket.recv()) for _ in range(400)]) == 100 * MIB
    assert growth.mb < 15


async def test_a_ping_that_comes_while_sending_is_blocked_is_answered_later(probe):
    async with connect(probe, "/flood/pinged") as socket:
        await asyncio.sleep(0.5)
        pong = await socket.ping()
        await asyncio.sleep(0.2)
        for _ in range(400):
            await socket.recv()
        await asyncio.wait_for(pong, 30)


async def test_a_sender_waits_for_a_slow_application_and_is_not_taken_for_dead(impatient):
    async with connect(impatient, "/deaf/deaf") as socket:

        async def send_all():
            for _ in range(400):
                await socket.send(bytes(MIB // 4))

        with MemoryGrowth(impatient.pid) as growth:
            sending = asyncio.create_task(send_all())
            await asyncio.sleep(2)
            assert not sending.done()
            impatient.http.get("/release/deaf")
            assert sum([int(await socket.recv()) for _ in range(400)]) == 100 * MIB
            await sending
    assert growth.mb < 15


async def test_an_idle_socket_that_answers_pings_stays_open(impatient):
    async with connect(impatient, "/echo/idle") as socket:
        await asyncio.sleep(2.5)
        await socket.send(b"hi")
        assert await socket.recv() == "2"
    impatient.wait_for("idle", "closed")


def test_a_silent_peer_is_pinged_and_then_dropped(impatient):
    received = b""
    with impatient.ask("GET /echo/silent", *HANDSHAKE) as connection, suppress(ConnectionError):
        while data := connection.recv(1000):
            received += data
    assert received.startswith(b"HTTP/1.1 101") and received.endswith(PING)
    impatient.wait_for("silent", "closed")


def test_a_peer_that_leaves_frees_an_application_that_waits_to_send(probe):
    with probe.ask("GET /flood/gone", *HANDSHAKE) as connection:
        connection.recv(1)
    probe.wait_for("gone", "closed")
    probe.wait_for("connections", 1)


@pytest.mark.parametrize(("kind", "status"), [("refuse", 403), ("crash-early", 500)])
async def test_a_handshake_that_fails_gets_a_status(probe, kind, status):
    with pytest.raises(InvalidStatus) as refused:
        await connect(probe, f"/{kind}/x")
    assert refused.value.response.status_code == status
    probe.wait_for("connections", 1)


def test_a_malformed_handshake_is_refused(probe):
    with probe.ask("GET /echo/x", "Upgrade: websocket") as connection:
        assert connection.recv(12) == b"HTTP/1.1 400"
    probe.wait_for("connections", 1)


async def test_a_crash_closes_the_socket(probe):
    async with connect(probe, "/crash/x") as socket:
        with pytest.raises(ConnectionClosedError) as closed:
            await socket.recv()
    assert closed.value.rcvd.code == 1011
