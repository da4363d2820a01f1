"""One TCP connection into a session, carried by a websocket."""

import asyncio
import json
from contextlib import suppress

from websockets.asyncio.client import ClientConnection, connect
from websockets.exceptions import ConnectionClosed, InvalidStatus, WebSocketException

from space_client.errors import ClientError
from space_client.settings import Settings

_READ_BYTES = 64 * 1024
_OPEN_SECONDS = 60
_PING_SECONDS = 15


async def carry(
    settings: Settings,
    path: str,
    reader: asyncio.StreamReader,
    writer: asyncio.StreamWriter,
    headers: dict[str, str] | None = None,
) -> None:
    """Returns once both directions have ended, or the local side has left."""
    async with await dial(settings, path, headers or {}) as socket:
        sending = asyncio.create_task(_send(socket, reader))
        try:
            with suppress(ConnectionError):
                await _receive(socket, writer)
        except ConnectionClosed:
            raise ClientError("The connection to the portal was lost.") from None
        finally:
            sending.cancel()
            # The closing handshake would wait behind whatever is still unread.
            socket.transport.abort()


async def dial(settings: Settings, path: str, headers: dict[str, str]) -> ClientConnection:
    try:
        return await connect(
            f"ws{settings.url.removeprefix('http')}/ws{path}",
            additional_headers={"Authorization": settings.authorization, **headers},
            proxy=None if settings.is_local else True,
            compression=None,
            open_timeout=_OPEN_SECONDS,
            ping_interval=_PING_SECONDS,
            ping_timeout=None,  # A pong may wait behind data for as long as the local reader does.
        )
    except InvalidStatus as refusal:
        if refusal.response.status_code == 403:
            raise ClientError("This API key may not work in that session, or one of them is gone.") from None
        raise ClientError(f"{settings.url} answered with status {refusal.response.status_code}.") from None
    except (OSError, WebSocketException) as error:
        raise ClientError(f"Can't reach {settings.url}: {error}") from None


async def _send(socket: ClientConnection, reader: asyncio.StreamReader) -> None:
    with suppress(ConnectionClosed):
        try:
            while data := await reader.read(_READ_BYTES):
                await socket.send(data)
        except OSError:
            return await socket.close()
        await socket.send(json.dumps({"type": "eof"}))


async def _receive(socket: ClientConnection, writer: asyncio.StreamWriter) -> None:
    async for frame in socket:
        if isinstance(frame, bytes):
            writer.write(frame)
            await writer.drain()
        elif (message := json.loads(frame))["type"] == "eof":
            with suppress(OSError):
                writer.write_eof()
        elif message["type"] == "error":
            # The words may be a sandbox's, and must not steer a terminal.
            raise ClientError("".join(filter(str.isprintable, message["message"])))
