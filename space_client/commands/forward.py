"""`space forward`: listens on this machine's loopback, and carries each connection into a session."""

import argparse
import asyncio
import os
import socket
import struct
import sys
from contextlib import suppress
from functools import partial

from space_client import tunnel
from space_client.client import Client
from space_client.commands.finding import find_session
from space_client.errors import ClientError
from space_client.settings import Settings


def run(client: Client, options: argparse.Namespace) -> int:
    settings = client.settings
    asyncio.run(_serve(settings, find_session(client, options.session).id, options.ports))
    return 0


async def _serve(settings: Settings, session: str, ports: list[tuple[int, int]]) -> None:
    servers, lines = [], []
    for local, remote in ports:
        carry = partial(_carry, settings, f"/sessions/{session}/ports/{remote}")
        try:
            servers.append(await asyncio.start_server(carry, "127.0.0.1", local))
        except OSError as error:
            raise ClientError(
                f"Can't listen on port {local}: {os.strerror(error.errno or 0)}. "
                f"Choose another with LOCAL:{remote}; 0 picks one."
            ) from None
        chosen = servers[-1].sockets[0].getsockname()[1]
        with suppress(OSError):  # Some programs take `localhost` for this alone.
            servers.append(await asyncio.start_server(carry, "::1", chosen))
        lines.append(f"Forwarding 127.0.0.1:{chosen} to port {remote}.")
    if settings.is_local:
        # Cookies ignore the port.
        lines.append("In a browser use the host forward.localhost, or the sandbox gets the portal's cookies.")
    print(*lines, "Ctrl-C stops it.", sep="\n", flush=True)
    await asyncio.Event().wait()


async def _carry(
    settings: Settings, path: str, reader: asyncio.StreamReader, writer: asyncio.StreamWriter
) -> None:
    try:
        await tunnel.carry(settings, path, reader, writer)
    except ClientError as error:
        print(f"space: {error}", file=sys.stderr, flush=True)
        # A reset, so that the program doesn't take what it got for all there was.
        with suppress(OSError):
            writer.get_extra_info("socket").setsockopt(
                socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0)
            )
    except asyncio.CancelledError:
        pass  # Ctrl-C. asyncio would print a traceback for each connection.
    finally:
        writer.close()
