"""Lends a node's link to the portal's other processes. Each stream keeps its flow control from end to end."""

import asyncio
import logging
import socket
from contextlib import suppress
from functools import partial
from urllib.parse import urlsplit
from uuid import UUID

from sandboxes import attendance, bursts, links
from sandboxes.fleet.relay_identity import tls_context
from space_runtime.wire import NODE_PROTOCOL, Channel, ProtocolError, Stream, relay

log = logging.getLogger(__name__)

_GREETING_SECONDS = 5
_KEEPALIVE = {"TCP_KEEPIDLE": 10, "TCP_KEEPINTVL": 5, "TCP_USER_TIMEOUT": 30_000}
_READ_BYTES = 2**20
_ACCEPTED = b"ok\n"

# Where the other processes reach this one. Empty if it has none.
own_address = ""
# Those under way, but for terminals, which never end by themselves.
calls: set[Stream] = set()


async def listen(listener: socket.socket, address: str) -> asyncio.Server:
    global own_address
    own_address = address
    return await asyncio.start_server(
        _lend, sock=listener, ssl=tls_context(server=True), ssl_handshake_timeout=_GREETING_SECONDS
    )


def _greeting(node_id: UUID, number: int) -> bytes:
    return f"{NODE_PROTOCOL} {node_id} {number}\n".encode()


def _notice_silence(writer: asyncio.StreamWriter) -> None:
    connection = writer.get_extra_info("socket")
    connection.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
    for option, value in _KEEPALIVE.items():
        connection.setsockopt(socket.IPPROTO_TCP, getattr(socket, option), value)


async def _lend(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
    try:
        greeting = await asyncio.wait_for(reader.readline(), _GREETING_SECONDS)
        link = links.find(UUID(greeting.split()[1].decode()))
        if link and not link.relayed and greeting == _greeting(link.node_id, link.number):
            _notice_silence(writer)
            writer.write(_ACCEPTED)
            await _carry(
                reader, Channel(writer.write, dialer=False, handler=partial(_pass_on, link)), link.channel
            )
    except (OSError, ValueError, IndexError) as error:
        log.debug("A relay was not accepted: %r", error)
    finally:
        writer.close()


async def _pass_on(link: links.Link, outer: Stream) -> None:
    if outer.op == attendance.RELAY_OP:
        _attendance = attendance.attend_here(UUID(outer.args["session"]))
        return await outer.all_received()
    if outer.op == "session.guest":
        bursts.note(UUID(outer.args["session"]), outer.args["op"])
    if outer.args.get("op") == "terminal.attach":
        outer.narrow()
    else:
        calls.add(outer)
    try:
        with link.channel.open(outer.op, **outer.args) as inner:
            await relay(outer, inner)
    finally:
        calls.discard(outer)


async def borrow(node_id: UUID, number: int, address: str) -> None:
    """For as long as the other portal has that link."""
    place = urlsplit(f"//{address}")
    async with asyncio.timeout(_GREETING_SECONDS):
        reader, writer = await asyncio.open_connection(
            place.hostname, place.port, ssl=tls_context(server=False)
        )
    link = links.Link(node_id, Channel(writer.write, dialer=True), asyncio.get_running_loop(), number, True)
    try:
        _notice_silence(writer)
        writer.write(_greeting(node_id, number))
        if await asyncio.wait_for(reader.readline(), _GREETING_SECONDS) == _ACCEPTED:
            links.attach(link)
            await _carry(reader, link.channel, link.channel)
    finally:
        links.detach(link)
        writer.transport.abort()


async def _carry(reader: asyncio.StreamReader, channel: Channel, until: Channel) -> None:
    async def read() -> None:
        with suppress(OSError, ProtocolError):
            while data := await reader.read(_READ_BYTES):
                channel.feed(data)

    reading = asyncio.create_task(read())
    ended = asyncio.create_task(until.closed())
    try:
        await asyncio.wait([reading, ended], return_when=asyncio.FIRST_COMPLETED)
    finally:
        reading.cancel()
        ended.cancel()
        channel.close(links.node_away())
