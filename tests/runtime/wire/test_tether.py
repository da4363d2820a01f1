import asyncio
import random
import socket
import struct
from contextlib import ExitStack

import pytest

from space_runtime.wire import ProtocolError
from space_runtime.wire.tether import WINDOW, Tether


@pytest.fixture
async def new_end():
    """A tether, and the socket of the program that it serves."""
    with ExitStack() as stack:

        def make():
            ours, programs = map(stack.enter_context, socket.socketpair())
            programs.setblocking(False)
            stack.callback((tether := Tether(ours.fileno(), ours.fileno())).close)
            return tether, programs

        yield make


async def connect(one, other, budget):
    """Fails after so many bytes, in the middle of a record."""
    queues = asyncio.Queue(), asyncio.Queue()

    def sender(queue):
        async def send(data):
            nonlocal budget
            queue.put_nowait(data[: max(budget, 0)])
            if (budget := budget - len(data)) <= 0:
                for each in queues:
                    each.put_nowait(b"")
            await asyncio.sleep(0)

        return send

    await asyncio.gather(
        one.carry(queues[0].get, sender(queues[1])), other.carry(queues[1].get, sender(queues[0]))
    )


async def read(program, size):
    got = bytearray()
    while len(got) < size:
        got += await asyncio.get_running_loop().sock_recv(program, 2**16)
    return got


async def test_every_byte_arrives_once_however_often_the_connection_fails(new_end):
    (one, first), (other, second), chance, connections = new_end(), new_end(), random.Random(1), 0
    there, back, loop = chance.randbytes(5 * WINDOW), chance.randbytes(3 * WINDOW), asyncio.get_running_loop()
    work = asyncio.gather(
        read(second, len(there)),
        read(first, len(back)),
        loop.sock_sendall(first, there),
        loop.sock_sendall(second, back),
    )
    while not work.done():
        connection = asyncio.create_task(connect(one, other, chance.randrange(WINDOW)))
        await asyncio.wait([connection, work], return_when=asyncio.FIRST_COMPLETED)
        connections += 1
    connection.cancel()
    await asyncio.wait([connection])
    assert work.result()[:2] == [there, back] and connections > 8


async def test_a_program_that_does_not_read_holds_up_only_its_own_sender(new_end):
    (one, first), (other, second), loop = new_end(), new_end(), asyncio.get_running_loop()
    connection = asyncio.create_task(connect(one, other, 100 * WINDOW))
    flood = asyncio.create_task(loop.sock_sendall(first, bytes(4 * WINDOW)))
    await asyncio.gather(loop.sock_sendall(second, bytes(8 * WINDOW)), read(first, 8 * WINDOW))
    assert not flood.done()
    await asyncio.gather(flood, read(second, 4 * WINDOW))
    connection.cancel()
    await asyncio.wait([connection])


def record(confirmed, start, size):
    return struct.pack(">QQI", confirmed, start, size) + bytes(min(size, 50_000))


@pytest.mark.parametrize(
    ("sent", "complaint"),
    [
        (record(0, 0, 2**31), "too long"),
        (record(1, 0, 0), "never sent"),
        (record(0, 1, 1), "out of turn"),
        (b"".join(record(0, start, 50_000) for start in range(0, 3 * WINDOW, 50_000)), "out of turn"),
    ],
    ids=["size", "confirmation", "gap", "flood"],
)
async def test_an_end_that_breaks_the_rules_is_refused(new_end, sent, complaint):
    (tether, _), incoming, outgoing = new_end(), asyncio.Queue(), asyncio.Queue()
    incoming.put_nowait(sent)
    incoming.put_nowait(b"")
    with pytest.raises(ProtocolError, match=complaint):
        await tether.carry(incoming.get, outgoing.put)
