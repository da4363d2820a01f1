"""What a session's terminals showed, from the store. Nothing here wakes it."""

import base64
import codecs
import json
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from datetime import datetime
from itertools import chain
from typing import Any, NamedTuple

from django.db.models import Max, Min, QuerySet, Sum
from django.utils import timezone

from sandboxes import autosave, vaults
from sandboxes.models import Session
from snapshots.models import Recording
from space_runtime.store import Vault
from tenants import audit

# A screen is painted from at most this much of what came before it.
_REPLAY_BYTES = 512 * 1024
_MAX_PIECES = 1000
_PAGE_BYTES = 1024 * 1024
_MAX_TERMINALS = 1000
_EXPORT_PIECE_BYTES = 256 * 1024
_DEFAULT_SIZE = (80, 24)
_RESET = "\x1bc"


class Frame(NamedTuple):
    at: float
    kind: str
    cols: int
    rows: int
    data: str  # Base64.


@dataclass(frozen=True)
class PastScreen:
    terminal: str
    at: datetime
    recorded: bool
    cols: int
    rows: int
    screen: str  # Base64.


@dataclass(frozen=True)
class FramePage:
    frames: list[Frame]
    # Pass this as `after` for the next page; None on the last.
    last: int | None


def _catch_up(session: Session, until: datetime | None) -> None:
    if session.recording and not (until and session.journal_at and until < session.journal_at):
        autosave.catch_up(session, terminals=True)


def _frames(vault: Vault, address: str) -> list[Frame]:
    with vaults.reading():
        rows = json.loads(vault.read_bytes(address))
    # As exact as the times that callers send back.
    return [Frame(round(at, 6), kind, cols, lines, data) for at, kind, cols, lines, data in rows]


def _pieces(
    session: Session, terminal: str, since: datetime | None, until: datetime | None
) -> QuerySet[Recording]:
    bounds = {"ended_at__gte": since, "started_at__lte": until}
    rows = session.recordings.filter(terminal=terminal, **{name: at for name, at in bounds.items() if at})
    return rows.order_by("ended_at", "pk")


def _between(frames: Iterable[Frame], since: datetime | None, until: datetime | None) -> Iterator[Frame]:
    start, end = since.timestamp() if since else 0, until.timestamp() if until else float("inf")
    return (frame for frame in frames if start < frame.at <= end)


def list_recordings(session: Session) -> list[dict[str, Any]]:
    """One for each terminal."""
    _catch_up(session, None)
    spans = session.recordings.values("terminal").annotate(
        first=Min("started_at"), last=Max("ended_at"), size=Sum("bytes")
    )
    return [
        {
            "terminal": row["terminal"],
            "started_at": row["first"],
            "ended_at": row["last"],
            "bytes": row["size"],
        }
        for row in spans.order_by("terminal")[:_MAX_TERMINALS]
    ]


def screen_at(session: Session, terminal: str, at: datetime | None = None) -> PastScreen:
    """The frames after `at` go on from it exactly."""
    audit.record_folded(session.tenant, "recording.viewed", session, terminal=terminal)
    at = at or timezone.now()
    _catch_up(session, at)
    vault = vaults.session_vault(session)
    addresses = _pieces(session, terminal, None, at).reverse().values_list("address", flat=True)
    backwards = chain.from_iterable(reversed(_frames(vault, each)) for each in addresses[:_MAX_PIECES])
    size, parts, length = None, [], 0
    for frame in _between(backwards, None, at):
        size = size or (frame.cols, frame.rows)
        parts.append(data := base64.b64decode(frame.data))
        length += len(data)
        if frame.kind == "screen":
            break
        if length >= _REPLAY_BYTES:
            # Start with a whole line, not in the middle of a character or an escape sequence.
            parts[-1] = data[data.find(b"\n") + 1 :]
            break
    screen = base64.b64encode(b"".join(reversed(parts))).decode()
    return PastScreen(terminal, at, size is not None, *(size or _DEFAULT_SIZE), screen)


def frames_from(
    session: Session,
    terminal: str,
    since: datetime | None = None,
    until: datetime | None = None,
    *,
    after: int = 0,
) -> FramePage:
    audit.record_folded(session.tenant, "recording.viewed", session, terminal=terminal)
    if not after:
        _catch_up(session, until)
    vault, frames, length = vaults.session_vault(session), list[Frame](), 0
    pieces = list(_pieces(session, terminal, since, until).filter(pk__gt=after)[: _MAX_PIECES + 1])
    for number, piece in enumerate(pieces, 1):
        frames += _between(_frames(vault, piece.address), since, until)
        length += piece.bytes
        if (length >= _PAGE_BYTES or number == _MAX_PIECES) and number < len(pieces):
            return FramePage(frames, piece.pk)
    return FramePage(frames, None)


def asciicast(
    session: Session, terminal: str, since: datetime | None = None, until: datetime | None = None
) -> Iterator[bytes]:
    """Version 2, lazily. From `since`, it opens with the screen as it was then."""
    audit.record_folded(session.tenant, "recording.downloaded", session, terminal=terminal)
    _catch_up(session, until)
    opening = []
    if since and (past := screen_at(session, terminal, since)).recorded:
        opening = [Frame(since.timestamp(), "screen", past.cols, past.rows, past.screen)]
    vault = vaults.session_vault(session)
    addresses = list(_pieces(session, terminal, since, until).values_list("address", flat=True))
    stored = chain.from_iterable(_frames(vault, address) for address in addresses)
    return _in_pieces(_cast_lines(terminal, chain(opening, _between(stored, since, until))))


def _cast_lines(title: str, frames: Iterator[Frame]) -> Iterator[object]:
    first = next(frames, None)
    size, began = (
        ((first.cols, first.rows), first.at) if first else (_DEFAULT_SIZE, timezone.now().timestamp())
    )
    yield {"version": 2, "width": size[0], "height": size[1], "timestamp": int(began), "title": title}
    # A character may be split between two frames.
    decoder, elapsed = codecs.getincrementaldecoder("utf-8")("replace"), 0.0
    for frame in chain([first] if first else [], frames):
        elapsed = max(elapsed, round(frame.at - began, 6))
        if (frame.cols, frame.rows) != size:
            size = frame.cols, frame.rows
            yield [elapsed, "r", f"{frame.cols}x{frame.rows}"]
        if frame.kind == "screen":
            decoder.reset()
        text = decoder.decode(base64.b64decode(frame.data), final=frame.kind == "closed")
        if text := (_RESET if frame.kind == "screen" else "") + text:
            yield [elapsed, "o", text]


def _in_pieces(lines: Iterator[object]) -> Iterator[bytes]:
    waiting = bytearray()
    for line in lines:
        waiting += json.dumps(line).encode() + b"\n"
        if len(waiting) >= _EXPORT_PIECE_BYTES:
            yield bytes(waiting)
            waiting.clear()
    yield bytes(waiting)
