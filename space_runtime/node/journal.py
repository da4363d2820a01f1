"""What happened in a session since the portal last took note: commands, terminals' output and usage.

It is kept in memory, within bounds, and goes into the store with the portal's next order.
"""

import asyncio
import base64
import itertools
import json
import math
import os
import time
import uuid
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from space_runtime.node.guest_link import GuestLink
from space_runtime.store import Writer
from space_runtime.wire import Message, WireError

_MAX_BYTES = 8 * 1024 * 1024
_MAX_COMMANDS = 5000
_MAX_SAMPLES = 5000
_MAX_RUNNING = 200
_MAX_AUTHORS = 50
_MAX_HEADER = 64 * 1024
_MAX_TEXT = 4000
_MAX_OUTPUT = 64 * 1024
_MAX_TERMINALS = 64
_ENTRY_COST = 200
# A guest that says more than any real work would is heard more slowly.
_ENTRIES_PER_SECOND = 1000
_BYTES_PER_SECOND = 2 * 1024 * 1024
_MALFORMED = (ValueError, TypeError, KeyError, AttributeError, OverflowError, RecursionError)
_FRAME_KINDS = ("output", "screen", "size", "closed")


@dataclass(slots=True)
class _Entry:
    number: int
    fields: Message
    data: bytes = b""


class Journal:
    def __init__(self, command_ended: Callable[[], None]) -> None:
        self._command_ended = command_ended
        self._series = os.urandom(6).hex()
        self._numbers = itertools.count(1)
        self._commands: deque[_Entry] = deque(maxlen=_MAX_COMMANDS)
        self._samples: deque[_Entry] = deque(maxlen=_MAX_SAMPLES)
        self._frames: deque[_Entry] = deque()
        self._frame_bytes = self._output_bytes = 0
        self._running: dict[str, Message] | None = None
        # Commands that may have made a change which is in no snapshot yet, and when each ended.
        self._recent: dict[str, float] = {}
        self._told_up_to = self._running_changed_at = 0

    @property
    def waiting(self) -> bool:
        """Whether the portal should ask soon, rather than with the next snapshot."""
        news = bool(self._commands) and self._commands[-1].number > self._told_up_to
        return news or (self._frame_bytes > _MAX_BYTES // 2 and self._frames[-1].number > self._told_up_to)

    async def follow(self, link: GuestLink) -> None:
        """Listen until the link ends."""
        # The guest first says what it missed and what still runs, which then replaces what we knew.
        running: dict[str, Message] = {}
        paid_until = 0.0
        with suppress(WireError), link.open("journal.follow") as stream:
            async for item in stream:
                if not isinstance(item, bytes) or (end := item.find(b"\n", 0, _MAX_HEADER)) < 0:
                    return
                with suppress(*_MALFORMED):
                    header = json.loads(item[:end])
                    if header["type"] == "ready":
                        self._running, self._running_changed_at = running, next(self._numbers)
                    else:
                        self._hear(header, item[end + 1 :], running)
                cost = 1 / _ENTRIES_PER_SECOND + len(item) / _BYTES_PER_SECOND
                paid_until = max(paid_until, time.monotonic() - 1) + cost
                if (debt := paid_until - time.monotonic()) > 0:
                    await asyncio.sleep(debt)

    def sandbox_ended(self) -> None:
        self._recent.update(dict.fromkeys(self._running or (), time.monotonic()))
        self._running, self._running_changed_at = {}, next(self._numbers)

    def note_file_call(self, text: str, started_at: float) -> None:
        fields = {"id": str(uuid.uuid4()), "command": _text(text), "source": "files", "terminal": None}
        self._end({**fields, "background": False, "started_at": started_at}, 0, b"", 0, timed_out=False)

    def note_usage(self, cpu: float, memory_mb: int) -> None:
        sample = {"at": time.time(), "cpu": round(cpu, 3), "memory_mb": memory_mb}
        self._samples.append(_Entry(next(self._numbers), sample))

    def authors(self) -> list[str]:
        """Those that ended most recently come first, then those that still run."""
        return [*dict.fromkeys([*reversed(self._recent), *reversed(self._running or {})])][:_MAX_AUTHORS]

    def acquit(self, before: float) -> None:
        """What the commands that ended before this monotonic time changed is accounted for."""
        self._recent = {name: ended for name, ended in self._recent.items() if ended >= before}

    def seal(self, wish: Message) -> Callable[[Writer], str] | None:
        """Forget what the portal has recorded, and return a function that stores the rest, if any."""
        series, _, number = (wish.get("recorded") or "").partition(":")
        if series == self._series:
            self._forget(int(number))
        # Recording may have been off for a while since the last order.
        since = (wish.get("since") or 0) if wish.get("terminals", True) else math.inf
        while self._frames and self._frames[0].fields["at"] < since:
            self._frame_bytes -= len(self._frames.popleft().data) + _ENTRY_COST
        recorded = int(number) if series == self._series else 0
        if not (self._commands or self._samples or self._frames) and recorded >= self._running_changed_at:
            return None
        self._told_up_to = next(self._numbers)
        head = {
            "cursor": f"{self._series}:{self._told_up_to}",
            "running": None if self._running is None else [*self._running],
            "samples": [entry.fields for entry in self._samples],
        }
        commands, frames = [*self._commands], [*self._frames]
        return lambda writer: _store(writer, head, commands, frames, since)

    def _hear(self, header: Message, data: bytes, running: dict[str, Message]) -> None:
        kind, now = header["type"], time.time()
        if kind in _FRAME_KINDS:
            sides = {side: _within(header[side], 1, 1000) for side in ("cols", "rows")}
            self._add_frame(
                {"terminal": _text(header["terminal"])[:200], "at": now, "kind": kind, **sides}, data
            )
            return
        name, terminal = str(uuid.UUID(header["id"])), header.get("terminal")
        fields = running.get(name) or {
            "id": name,
            "command": _text(header["command"]),
            "source": _source(header),
            "terminal": None if terminal is None else _text(terminal)[:200],
            "background": bool(header.get("background")),
            "started_at": said
            if kind != "started" and 0 < (said := float(header["started_at"])) < now
            else now,
        }
        if kind == "ended":
            code, total = _within(header["exit_code"], 0, 255), _within(header["output_bytes"], 0, 2**53)
            running.pop(name, None)
            self._end(fields, code, data[-_MAX_OUTPUT:], total, timed_out=bool(header.get("timed_out")))
        elif len(running) < _MAX_RUNNING and name not in running:
            running[name] = fields
            self._commands.append(_Entry(next(self._numbers), {**fields, "ended_at": None}))

    def _end(self, fields: Message, code: int, output: bytes, total: int, *, timed_out: bool) -> None:
        if self._output_bytes + len(output) > _MAX_BYTES:
            output = b""
        self._output_bytes += len(output)
        outcome = {"ended_at": time.time(), "exit_code": code, "timed_out": timed_out, "output_bytes": total}
        self._commands.append(_Entry(next(self._numbers), fields | outcome, output))
        self._recent[fields["id"]] = time.monotonic()
        if len(self._recent) > _MAX_AUTHORS:
            del self._recent[next(iter(self._recent))]
        self._command_ended()

    def _add_frame(self, fields: Message, data: bytes) -> None:
        self._frames.append(_Entry(next(self._numbers), fields, data))
        self._frame_bytes += len(data) + _ENTRY_COST
        while self._frame_bytes > _MAX_BYTES:
            self._frame_bytes -= len(self._frames.popleft().data) + _ENTRY_COST

    def _forget(self, number: int) -> None:
        for entries in (self._commands, self._samples, self._frames):
            while entries and entries[0].number <= number:
                entries.popleft()
        self._frame_bytes = sum(len(entry.data) + _ENTRY_COST for entry in self._frames)
        self._output_bytes = sum(len(entry.data) for entry in self._commands)


def _store(writer: Writer, head: Message, commands: list[_Entry], frames: list[_Entry], since: float) -> str:
    latest = {entry.fields["id"]: entry for entry in commands}
    rows = []
    for entry in latest.values():
        kept = entry.data and (entry.fields["source"] != "terminal" or entry.fields["started_at"] >= since)
        rows.append({**entry.fields, "output": writer.put_bytes(entry.data) if kept else None})
    by_terminal: dict[str, list[list[Any]]] = {}
    for entry in frames:
        fields = entry.fields
        if fields["terminal"] in by_terminal or len(by_terminal) < _MAX_TERMINALS:
            row = [
                fields["at"],
                fields["kind"],
                fields["cols"],
                fields["rows"],
                base64.b64encode(entry.data).decode(),
            ]
            by_terminal.setdefault(fields["terminal"], []).append(row)
    recordings = []
    for name, events in by_terminal.items():
        encoded = json.dumps(events, separators=(",", ":")).encode()
        span = {"started_at": events[0][0], "ended_at": events[-1][0], "bytes": len(encoded)}
        recordings.append({"terminal": name, "address": writer.put_bytes(encoded), **span})
    return writer.put_bytes(json.dumps({**head, "commands": rows, "recordings": recordings}).encode())


def _source(header: Message) -> str:
    if header.get("language") in ("python", "javascript", "sql", "bash"):
        return str(header["language"])
    return "api" if header.get("terminal") is None else "terminal"


def _within(value: Any, least: int, most: int) -> int:
    return min(max(int(value), least), most)


def _text(value: str) -> str:
    """Fit for a database: no NUL, and no lone surrogate."""
    return value[:_MAX_TEXT].replace("\0", "").encode(errors="backslashreplace").decode()
