"""`space ssh-proxy`: OpenSSH's ProxyCommand."""

import argparse
import asyncio
import sys

from space_client import openssh, tunnel
from space_client.client import Client
from space_client.commands.finding import find_session
from space_client.errors import ClientError
from space_client.settings import Settings


def run(client: Client, options: argparse.Namespace) -> int:
    if sys.stdin.isatty():
        raise ClientError("This command is for ssh to run. Use `space ssh` or `space ssh-config`.")
    settings = client.settings
    session = find_session(client, options.session.removesuffix(openssh.HOST_SUFFIX)).id
    asyncio.run(_carry(settings, session, openssh.public_key()))
    return 0


async def _carry(settings: Settings, session: str, public_key: str) -> None:
    loop, reader = asyncio.get_running_loop(), asyncio.StreamReader()
    try:
        await loop.connect_read_pipe(lambda: asyncio.StreamReaderProtocol(reader), sys.stdin)
        transport, protocol = await loop.connect_write_pipe(
            lambda: asyncio.StreamReaderProtocol(asyncio.StreamReader()), sys.stdout
        )
    except ValueError:
        raise ClientError("Standard input and output must be pipes, as ssh makes them.") from None
    transport.set_write_buffer_limits(0)  # Nothing may be left unwritten when this exits.
    writer = asyncio.StreamWriter(transport, protocol, None, loop)
    await tunnel.carry(settings, f"/sessions/{session}/ssh", reader, writer, {"Space-SSH-Key": public_key})
