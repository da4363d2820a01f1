"""Bytes in both directions until both have ended: plain TCP, and a websocket once it is open."""

import asyncio
from collections.abc import Callable
from contextlib import suppress

from space_runtime.node.gateway.pipes import Pipe, together
from space_runtime.node.gateway.records import Record

_EDIT_BYTES = 16 * 1024


async def splice(
    client: Pipe, server: Pipe, record: Record, edit: Callable[[bytes], bytes] | None = None
) -> None:
    """`edit` sees what the server sends."""

    async def outwards() -> None:
        # If the server has gone, what it said last is still to be read.
        with suppress(OSError):
            while data := await client.read():
                record.sent += len(data)
                await server.write(data)
        await server.end()

    async def inwards() -> None:
        while data := await server.read():
            record.received += len(data)
            if edit is None:
                await client.write(data)
                continue
            for at in range(0, len(data), _EDIT_BYTES):
                await client.write(edit(data[at : at + _EDIT_BYTES]))
                await asyncio.sleep(0)  # Thousands of tiny frames take a while.
        await client.end()

    await together(outwards(), inwards())
