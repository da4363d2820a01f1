"""A memory image on its way from the store, while the old sandbox ends and the files are laid out."""

import asyncio
import shutil
from pathlib import Path
from typing import Self

from space_runtime.store import MemoryImage, Vault


class Fetching:
    def __init__(self, vault: Vault, memory: MemoryImage | None, folder: Path) -> None:
        self._vault, self._folder = vault, folder
        self._task = asyncio.create_task(asyncio.to_thread(self._fetch, memory)) if memory else None

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        if self._task:
            await asyncio.gather(self._task, return_exceptions=True)
            await asyncio.to_thread(shutil.rmtree, self._folder, ignore_errors=True)

    async def image(self) -> Path:
        if self._task:
            await self._task
        return self._folder

    def _fetch(self, memory: MemoryImage) -> None:
        shutil.rmtree(self._folder, ignore_errors=True)
        self._folder.mkdir(parents=True)
        for name, address in memory.files.items():
            with (self._folder / Path(name).name).open("xb") as file:
                self._vault.write_to(address, file.fileno())
