"""The OpenAI Agents SDK's E2B sandbox, with no model."""

import asyncio
import io
from pathlib import Path

from agents.extensions.sandbox.e2b import E2BSandboxClient, E2BSandboxClientOptions
from agents.sandbox import Manifest
from agents.sandbox.entries import File


async def main():
    client, manifest = E2BSandboxClient(), Manifest(entries={"task.txt": File(content=b"from the manifest")})
    session = await client.create(manifest=manifest, options=E2BSandboxClientOptions(sandbox_type="e2b"))
    async with session:
        await session.write(Path("more.txt"), io.BytesIO(b", and more"))
        assert (await session.exec("cat task.txt more.txt > both.txt")).ok()
        print((await session.read(Path("both.txt"))).read().decode())
    await client.delete(session)


asyncio.run(main())
