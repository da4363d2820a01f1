"""Tells the node what happens: which commands run, and what terminals show."""

import asyncio
import json
import time
from collections import deque
from dataclasses import dataclass

from space_runtime.guest.scrollback import Scrollback
from space_runtime.wire import Message, Stream

OUTPUT_TAIL = 64 * 1024
COMMAND_TEXT = 4000

_MAX_WAITING_BYTES = 4 * 1024 * 1024
_FRAME_SECONDS = 0.04
_PIECE_BYTES = 128 * 1024
# A terminal is recorded in full up to this burst and rate. Beyond, its screen is recorded once a second.
_BURST_BYTES = 2 * 1024 * 1024
_BYTES_PER_SECOND = 16 * 1024
_SCREEN_BYTES = 12 * 1024


@dataclass(eq=False)
class Recorder:
    """The journal's place in one terminal."""

    name: str
    scrollback: Scrollback
    size: tuple[int, int]
    offset: int | None = None
    allowance: float = _BURST_BYTES
    looked_at: float = 0
    painted_at: float = 0

    @property
    def behind(self) -> bool:
        return self.offset != self.scrollback.end


class Journal:
    """Each entry is a line of JSON followed by bytes. Entries wait while no node listens."""

    def __init__(self) -> None:
        self.terminal_changes = 0
        self._waiting: deque[bytes] = deque()
        self._waiting_bytes = 0
        self._news = asyncio.Event()
        self._running: dict[str, Message] = {}
        self._recorders: set[Recorder] = set()
        self._frame_due = False

    def started(self, command_id: str, text: str, **about: object) -> None:
        entry = {"id": command_id, "command": text[:COMMAND_TEXT], "started_at": time.time(), **about}
        self._running[command_id] = entry
        self._add({"type": "started", **entry})

    def ended(self, command_id: str, exit_code: int, output: bytes, total: int, **about: object) -> None:
        if entry := self._running.pop(command_id, None):
            # What a command showed is told before its end.
            self._take_frames()
            outcome = {"exit_code": exit_code, "output_bytes": total, **about}
            self._add({"type": "ended", **entry, **outcome}, output[-OUTPUT_TAIL:])

    def record(self, recorder: Recorder) -> None:
        """Call this whenever the terminal has shown something."""
        self._recorders.add(recorder)
        self.terminal_changes += 1
        self._plan_frame()

    def resized(self, recorder: Recorder, size: tuple[int, int]) -> None:
        self._take_frame(recorder)
        recorder.size = size
        self._add_for(recorder, "size")

    def closed(self, recorder: Recorder) -> None:
        recorder.painted_at = 0
        self._take_frame(recorder)
        self._recorders.discard(recorder)
        self._add_for(recorder, "closed")

    def forget(self) -> None:
        """After a restore: what waits here was told already, by the sandbox that was saved."""
        self._waiting.clear()
        self._waiting_bytes = 0

    async def follow(self, stream: Stream) -> None:
        for entry in self._running.values():
            self._add({"type": "running", **entry})
        for recorder in self._recorders:
            recorder.offset, recorder.painted_at = None, 0
            self._take_frame(recorder)
        self._add({"type": "ready"})
        while True:
            while self._waiting:
                entry_bytes = self._waiting.popleft()
                self._waiting_bytes -= len(entry_bytes)
                await stream.send(entry_bytes)
            self._news.clear()
            await self._news.wait()

    def _plan_frame(self) -> None:
        if not self._frame_due:
            self._frame_due = True
            asyncio.get_running_loop().call_later(_FRAME_SECONDS, self._take_planned_frames)

    def _take_planned_frames(self) -> None:
        self._frame_due = False
        self._take_frames()

    def _take_frames(self) -> None:
        for recorder in self._recorders:
            self._take_frame(recorder)
        if any(recorder.behind for recorder in self._recorders):
            self._plan_frame()

    def _take_frame(self, recorder: Recorder) -> None:
        now, scrollback, offset = time.monotonic(), recorder.scrollback, recorder.offset
        earned = (now - recorder.looked_at) * _BYTES_PER_SECOND
        recorder.allowance, recorder.looked_at = min(recorder.allowance + earned, _BURST_BYTES), now
        if offset is not None and offset >= max(scrollback.start, scrollback.end - recorder.allowance):
            for start in range(offset, scrollback.end, _PIECE_BYTES):
                self._add_for(recorder, "output", scrollback.read(start, _PIECE_BYTES))
            recorder.allowance -= scrollback.end - offset
        elif now - recorder.painted_at >= 1 or not recorder.painted_at:
            screen = scrollback.repaint(_PIECE_BYTES if offset is None else _SCREEN_BYTES)
            self._add_for(recorder, "screen", screen)
            recorder.allowance, recorder.painted_at = max(recorder.allowance - len(screen), 0), now
        else:
            return
        recorder.offset = scrollback.end

    def _add_for(self, recorder: Recorder, kind: str, data: bytes = b"") -> None:
        cols, rows = recorder.size
        self._add({"type": kind, "terminal": recorder.name, "cols": cols, "rows": rows}, data)

    def _add(self, header: Message, data: bytes = b"") -> None:
        self._waiting.append(entry := json.dumps(header).encode() + b"\n" + data)
        self._waiting_bytes += len(entry)
        while self._waiting_bytes > _MAX_WAITING_BYTES:
            self._waiting_bytes -= len(self._waiting.popleft())
        self._news.set()
