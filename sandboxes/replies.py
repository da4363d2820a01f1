"""The one place where a guest's words are checked. It is as hostile as the code beside it.

Nothing from a guest reaches a caller except as bytes or as a value built here, with types,
sizes, counts and waiting times bounded.
"""

import asyncio
import weakref
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import TypeVar

from sandboxes.limits import LIMITS, MAX_METADATA_BYTES, MAX_METADATA_NAMES, MAX_PATH_BYTES
from sandboxes.links import Link
from sandboxes.text import sentence, shown
from space_runtime.wire import Message, Stream, WireError
from tenants.errors import TooLarge

T = TypeVar("T")

# How long a guest may stay silent when it owes an answer. A snapshot freezes it for part of this.
ANSWER_SECONDS = 120
MAX_LISTED = 1000
MAX_NOTE = 16_000
MAX_TERMINAL_SIDE = 1000
STREAMS = {1: "stdout", 2: "stderr"}

_MOST_COLLECTED = 32 * 2**20
_LAST_TIME = 253_402_214_400  # A day before the year 10000, which no time zone may reach.


def malformed(what: str) -> WireError:
    return WireError("protocol", f"The sandbox sent a malformed reply ({what}).")


@asynccontextmanager
async def within(seconds: float | None) -> AsyncIterator[None]:
    try:
        async with asyncio.timeout(seconds):
            yield
    except TimeoutError:
        raise WireError("unresponsive", "The sandbox did not answer in time. A rewind may help.") from None


def text(message: Message, name: str, most: int) -> str:
    value = message.get(name)
    if not isinstance(value, str) or len(value) > most:
        raise malformed(name)
    return value


def number(message: Message, name: str, least: int = 0, most: int = 2**63) -> int:
    value = message.get(name)
    if type(value) is not int or not least <= value <= most:
        raise malformed(name)
    return value


def flag(message: Message, name: str) -> bool:
    value = message.get(name)
    if not isinstance(value, bool):
        raise malformed(name)
    return value


def moment(value: object) -> datetime:
    """A file's time can be set to anything, and must not spoil the listing that it is in."""
    if isinstance(value, bool) or not isinstance(value, int | float):
        raise malformed("a time")
    return datetime.fromtimestamp(min(max(value, -(2**31)), _LAST_TIME), UTC)


def _exit_code(message: Message) -> int | None:
    return None if message.get("exit_code") is None else number(message, "exit_code", -255, 255)


@dataclass(frozen=True)
class Command:
    id: str
    command: str
    pid: int
    background: bool
    started_at: datetime
    ended_at: datetime | None
    running: bool
    exit_code: int | None
    timed_out: bool
    output_bytes: int
    limit: str | None
    pty: bool = False
    # Whatever its starter left with it.
    note: str = ""


def command(message: Message) -> Command:
    limit = message.get("limit")
    return Command(
        id=shown(text(message, "id", 64)),
        command=shown(text(message, "command", 1000)),
        pid=number(message, "pid", most=2**31),
        background=flag(message, "background"),
        started_at=moment(message.get("started_at")),
        ended_at=None if message.get("ended_at") is None else moment(message["ended_at"]),
        running=flag(message, "running"),
        exit_code=_exit_code(message),
        timed_out=flag(message, "timed_out"),
        output_bytes=number(message, "output_bytes"),
        limit=limit if limit in [bounds.resource for bounds in LIMITS.values()] else None,
        pty=message.get("pty") is True,
        note=text(message, "note", MAX_NOTE) if "note" in message else "",
    )


@dataclass(frozen=True)
class Output:
    stream: str
    data: bytes


@dataclass(frozen=True)
class Gap:
    bytes: int


def command_event(item: bytes | Message | None) -> Output | Gap | Command:
    """A Command is the last event, and says how it ended."""
    if isinstance(item, bytes):
        if not item or item[0] not in STREAMS:
            raise malformed("output")
        return Output(STREAMS[item[0]], item[1:])
    if item is not None and item.get("type") == "gap":
        return Gap(number(item, "bytes"))
    if item is not None and item.get("type") == "exited":
        return command(item)
    raise malformed("a command's event")


@dataclass(frozen=True)
class Details:
    """`real_path` and `real_type` are what a link leads to."""

    owner: str
    group: str
    size: int
    real_path: str
    real_type: str
    metadata: dict[str, str]


def _details(message: object) -> Details:
    if not isinstance(message, dict) or not isinstance(metadata := message.get("metadata"), dict):
        raise malformed("a file's details")
    names = {name: shown(text(message, name, 255)) for name in ("owner", "group", "real_type")}
    fits = len(metadata) <= MAX_METADATA_NAMES and all(isinstance(each, str) for each in metadata.values())
    fits = fits and sum(len(name) + len(value) for name, value in metadata.items()) <= MAX_METADATA_BYTES
    return Details(
        **names,
        size=number(message, "size"),
        real_path=text(message, "real_path", 2 * MAX_PATH_BYTES),
        metadata={shown(name): shown(value) for name, value in metadata.items()} if fits else {},
    )


@dataclass(frozen=True)
class Entry:
    """`name`, `path` and `target` are exact: pass them through `sandboxes.text.shown` to show them."""

    name: str
    path: str
    type: str
    size: int
    mode: int
    modified_at: datetime
    owner: str
    target: str | None
    details: Details | None = None


def entry(message: Message) -> Entry:
    if message.get("type") not in ("file", "folder", "link", "other"):
        raise malformed("type")
    numbered = type(message.get("owner")) is int
    return Entry(
        name=text(message, "name", 255),
        path=text(message, "path", 2 * MAX_PATH_BYTES),
        type=message["type"],
        size=0 if message["type"] == "folder" else number(message, "size"),
        mode=number(message, "mode", most=0o177777) & 0o7777,
        modified_at=moment(message.get("modified_at")),
        owner=str(number(message, "owner")) if numbered else shown(text(message, "owner", 255)),
        target=None if message.get("target") is None else text(message, "target", MAX_PATH_BYTES),
        details=_details(message["details"]) if "details" in message else None,
    )


class Allowance:
    """For a reply that is put together from many entries, each of which may be long."""

    def __init__(self) -> None:
        self._left = _MOST_COLLECTED

    def spend(self, *entries: object) -> None:
        self._left -= sum(len(repr(each)) for each in entries)
        if self._left < 0:
            raise TooLarge("That is more than one reply can hold. Ask for less.")


@dataclass(frozen=True)
class FileEvent:
    name: str
    kind: str
    entry: Entry | None


def file_event(message: object) -> FileEvent:
    if not isinstance(message, dict) or message.get("kind") not in (
        "create",
        "write",
        "remove",
        "rename",
        "chmod",
    ):
        raise malformed("a watcher's event")
    found = message.get("entry")
    return FileEvent(
        text(message, "name", MAX_PATH_BYTES),
        message["kind"],
        entry(found) if isinstance(found, dict) else None,
    )


@dataclass(frozen=True)
class Unpacked:
    path: str
    entries: int


def unpacked(message: Message) -> Unpacked:
    return Unpacked(text(message, "path", 2 * MAX_PATH_BYTES), number(message, "entries"))


@dataclass(frozen=True)
class Terminal:
    name: str
    cols: int
    rows: int
    viewers: int


def _size(message: Message) -> dict[str, int]:
    return {side: number(message, side, 1, MAX_TERMINAL_SIDE) for side in ("cols", "rows")}


def terminals(message: Message) -> list[Terminal]:
    found = message.get("terminals")
    if not isinstance(found, list) or len(found) > MAX_LISTED or not all(isinstance(t, dict) for t in found):
        raise malformed("terminals")
    return [Terminal(shown(text(t, "name", 64)), viewers=number(t, "viewers"), **_size(t)) for t in found]


@dataclass(frozen=True)
class Process:
    pid: int
    parent: int
    name: str
    command: str
    user: str
    memory_bytes: int
    cpu_ms: int


def process(message: Message) -> Process:
    """A process chooses its own name, so a long one is cut rather than allowed to spoil the list."""
    texts = {name: sentence(str(message.get(name))[:1000]) for name in ("name", "command", "user")}
    numbers = {
        name: number(message, name, most=2**53) for name in ("pid", "parent", "memory_bytes", "cpu_ms")
    }
    return Process(name=texts["name"], command=texts["command"], user=texts["user"], **numbers)


def terminal_message(message: Message) -> Message | None:
    """What a viewer may be told, rebuilt from checked values; None for a kind that is not known."""
    kind = message.get("type")
    if kind in ("reset", "size"):
        return {"type": kind, **_size(message)}
    if kind == "exit":
        return {"type": kind, "exit_code": _exit_code(message)}
    return None


def nothing(_message: Message) -> None:
    """For a reply that says only that the work is done."""


class GuestStream:
    """A stream to a guest, on which no wait is endless unless the caller says so."""

    def __init__(self, link: Link, stream: Stream) -> None:
        self.link = link
        self._stream = stream
        # A client can leave before its response has begun, and then nothing is there to close this.
        self.close: Callable[[], object] = weakref.finalize(self, link.soon, stream.__exit__)

    async def send(self, item: bytes | Message, seconds: float | None = ANSWER_SECONDS) -> None:
        async with within(seconds):
            await self._stream.send(item)

    def end(self) -> None:
        self._stream.end()

    async def receive(self, seconds: float | None = ANSWER_SECONDS) -> bytes | Message | None:
        async with within(seconds):
            return await self._stream.receive()

    async def reply(self, check: Callable[[Message], T], seconds: float = ANSWER_SECONDS) -> T:
        async with within(seconds):
            return check(await self._stream.reply())

    async def replies(self, check: Callable[[Message], T], most: int = MAX_LISTED) -> list[T]:
        found: list[T] = []
        async with within(ANSWER_SECONDS):
            async for item in self._stream:
                if not isinstance(item, dict):
                    raise malformed("a list")
                found.append(check(item))
                if len(found) == most:
                    break
        return found

    async def chunk(self) -> bytes | None:
        """The next piece of a download, or None at its end."""
        item = await self.receive()
        if isinstance(item, dict):
            raise malformed("a download")
        return item
