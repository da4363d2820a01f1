"""Screens and the process list, kept with each snapshot so that they can be seen without waking it.

Where memory doesn't come back, terminals start again below these screens.
"""

import asyncio
import base64
import json
from contextlib import suppress
from dataclasses import dataclass

from space_runtime.node.guest_link import GuestLink
from space_runtime.wire import Message, WireError

_SECONDS = 3
_MAX_TERMINALS = 16
_MAX_PROCESSES = 1000
_MAX_TEXT = 1000
_MAX_SCREEN_BYTES = 512 * 1024


@dataclass(frozen=True)
class Views:
    screens: bytes | None = None
    processes: bytes | None = None


async def look(link: GuestLink) -> Views:
    return Views(*await asyncio.gather(_screens(link), _processes(link)))


async def _processes(link: GuestLink) -> bytes | None:
    """A JSON list of Process."""
    rows: list[Message] = []
    with suppress(WireError, TimeoutError), link.open("process.list") as stream:
        async with asyncio.timeout(_SECONDS):
            async for item in stream:
                if not isinstance(item, dict) or len(rows) >= _MAX_PROCESSES:
                    break
                texts = {key: str(item.get(key))[:_MAX_TEXT] for key in ("name", "command", "user")}
                numbers = ("pid", "parent", "memory_bytes", "cpu_ms")
                rows.append(texts | {key: count(item.get(key)) for key in numbers})
    return json.dumps(rows).encode() if rows else None


def count(value: object) -> int:
    """A number from a guest, or 0 for anything else."""
    return value if isinstance(value, int) and 0 <= value < 2**53 else 0


async def _screens(link: GuestLink) -> bytes | None:
    """A JSON list of {name, cols, rows, cwd, screen (base64)}. A guest that won't say holds nothing up."""
    screens: list[tuple[Message, bytearray]] = []
    with suppress(WireError, TimeoutError), link.open("terminal.export") as stream:
        async with asyncio.timeout(_SECONDS):
            async for item in stream:
                if isinstance(item, dict) and len(screens) < _MAX_TERMINALS and _is_terminal(item):
                    screens.append((_kept_of(item), bytearray()))
                elif isinstance(item, bytes) and screens and len(screens[-1][1]) < _MAX_SCREEN_BYTES:
                    screens[-1][1].extend(item)
                else:
                    break
    rows = [{**terminal, "screen": base64.b64encode(screen).decode()} for terminal, screen in screens]
    return json.dumps(rows).encode() if rows else None


async def seed(link: GuestLink, exported: bytes) -> None:
    with suppress(WireError, TimeoutError):
        async with asyncio.timeout(_SECONDS * _MAX_TERMINALS):
            for terminal in json.loads(exported):
                screen = base64.b64decode(terminal.pop("screen"))
                with link.open("terminal.seed", **terminal) as stream:
                    await stream.send(screen)
                    stream.end()
                    await stream.reply()


def _kept_of(terminal: Message) -> Message:
    folder = terminal.get("cwd")
    fits = isinstance(folder, str) and len(folder) <= _MAX_TEXT and folder.isprintable()
    return {key: terminal[key] for key in ("name", "cols", "rows")} | {"cwd": folder if fits else None}


def _is_terminal(item: Message) -> bool:
    sizes_fit = all(isinstance(side := item.get(key), int) and 0 < side <= 1000 for key in ("cols", "rows"))
    return sizes_fit and isinstance(name := item.get("name"), str) and len(name) <= 200
