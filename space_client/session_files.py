"""A session's files. A path is absolute, or relative to /home/user."""

import os
import tempfile
from collections.abc import AsyncGenerator
from functools import partial
from pathlib import Path
from typing import IO

from space_client import local_files
from space_client.api import Api, Json
from space_client.local_files import OnProgress
from space_client.results import Entry
from space_client.styles import call, stream

LocalPath = str | os.PathLike[str]


class Files:
    _api: Api
    _path: str

    @call
    async def read(self, path: str) -> bytes:
        async with self._api.open("GET", f"{self._path}/files", query={"path": path}) as chunks:
            return b"".join([chunk async for chunk in chunks])

    @call
    async def write(self, path: str, content: bytes | str) -> None:
        """Missing folders are made."""
        data = content.encode() if isinstance(content, str) else content
        await self._api.call("PUT", f"{self._path}/files", query={"path": path}, content=data)

    @call
    async def remove(self, path: str) -> None:
        """A folder goes with all that is in it."""
        await self._api.call("DELETE", f"{self._path}/files", query={"path": path})

    @call
    async def stat(self, path: str) -> Entry:
        return await self._stat(path)

    async def _stat(self, path: str) -> Entry:
        return Entry.of(await self._api.call("GET", f"{self._path}/files/stat", query={"path": path}))

    @stream
    async def list_files(self, path: str = "") -> AsyncGenerator[Entry, None]:
        async for each in self._api.pages(f"{self._path}/files/list", path=path):
            yield Entry.of(each)

    @call
    async def upload(
        self, local: LocalPath, path: str | None = None, *, on_progress: OnProgress = None
    ) -> None:
        """A file or a whole folder, by default under its own name."""
        source = Path(local).expanduser()
        query, is_folder = {"path": path or Path(os.path.abspath(source)).name}, source.is_dir()
        with tempfile.TemporaryFile() if is_folder else source.open("rb") as file:
            if is_folder:
                await self._api.link.offload(partial(local_files.pack, source, file))
            route = f"{self._path}/files{'/archive' if is_folder else ''}"
            await self._api.call(
                "PUT", route, query=query, content=partial(local_files.pieces, file, on_progress)
            )

    @call
    async def download(self, path: str, local: LocalPath, *, on_progress: OnProgress = None) -> list[str]:
        """A file or a whole folder. Returns the names left out: devices, and links that lead out of it."""
        entry, target = await self._stat(path), Path(local).expanduser()
        if entry.type == "folder":
            with tempfile.TemporaryFile() as archive:
                await self._fetch(
                    "files/archive", {"path": path, "format": "tar"}, archive, None, on_progress
                )
                return await self._api.link.offload(partial(local_files.unpack, archive, target))
        else:
            with local_files.receiving(target) as file:
                await self._fetch(
                    "files", {"path": path}, file, entry.size if entry.type == "file" else None, on_progress
                )
                if entry.type == "file" and entry.mode & 0o100 and file.name != str(target):
                    os.fchmod(file.fileno(), os.fstat(file.fileno()).st_mode | 0o100)
        return []

    async def _fetch(
        self, route: str, query: Json, file: IO[bytes], size: int | None, on_progress: OnProgress
    ) -> None:
        async with self._api.open("GET", f"{self._path}/{route}", query=query) as chunks:
            done = 0
            async for chunk in chunks:
                done += file.write(chunk)
                if on_progress:
                    on_progress(done, size)
