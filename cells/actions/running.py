"""Running a cell, and following it to its end."""

import asyncio
import time
from collections.abc import AsyncGenerator, Collection
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from typing import Any
from uuid import uuid4

from django.conf import settings

from cells import replies
from cells.limits import (
    MAX_CELL_BYTES,
    MAX_JSON_VALUES,
    MAX_LISTED_CHANGES,
    MAX_RESULT_BYTES,
    MAX_RESULTS,
    TYPESCRIPT,
)
from cells.replies import Context, Ending, Failure, Shown
from sandboxes import guests, links, orders, vaults
from sandboxes.actions.sessions import delete_session
from sandboxes.attendance import Attendance, attend
from sandboxes.failures import explain
from sandboxes.limits import COMMAND_SECONDS
from sandboxes.models import Session, State
from sandboxes.output import TEXT, decoders
from sandboxes.replies import ANSWER_SECONDS, STREAMS, GuestStream, malformed
from sandboxes.threads import in_thread
from snapshots.actions.changes import ChangePage, Comparison, list_changes, tree_now
from space_runtime.wire import Message, WireError
from tenants import audit
from tenants.errors import SpaceError

_EVENT = 3
_PARSED_ON_THE_LOOP = 64 * 1024


@dataclass(frozen=True)
class Printed:
    stream: str
    text: str


@dataclass(frozen=True)
class Finished:
    ending: Ending
    # None if they could not be found out, such as on a full disk.
    changes: ChangePage | None


Event = Printed | Shown | Failure | Finished


class RunningCell:
    """Its events are read once, on the server's loop."""

    def __init__(self, session: Session, stream: GuestStream, args: Message, context: Context) -> None:
        self.id: str = args["id"]
        self.context = context
        self.link = stream.link
        # The session's tree before it began, if that is known.
        self.tree_before: list[str | None] = []
        self._session = session
        self._stream = stream
        # It may wait for another cell and for its interpreter, before its own time begins.
        self._overdue_at = time.monotonic() + 2 * (args["timeout"] + ANSWER_SECONDS)
        self._attendance: Attendance | None = attend(session)
        self._readers = decoders(TEXT, after_cut=False)
        self._line = bytearray()
        self._bytes = self._results = self._values = 0

    async def events(self) -> AsyncGenerator[Event | None, None]:
        """None marks a quiet spell, and Finished comes last."""
        try:
            while not isinstance(item := await self._next(), dict):
                if time.monotonic() > self._overdue_at:
                    raise WireError("unresponsive", "The sandbox did not end the cell at its timeout.")
                for event in await self._read(item) if item else [None]:
                    yield event
            ending = replies.ending(item)
            for name, reader in self._readers.items():
                if rest := reader.decode(b"", final=True):
                    yield Printed(name, rest)
            yield Finished(ending, await self._conclude())
        except WireError as error:
            raise await in_thread(partial(explain, error, self._session, safe_to_repeat=False)) from None
        finally:
            self._stream.close()
            self._attendance = None

    async def _next(self) -> bytes | Message:
        with suppress(TimeoutError):
            async with asyncio.timeout(settings.SPACE_PING_INTERVAL):
                if not (item := await self._stream.receive(None)):
                    raise malformed("a cell's event")
                return item
        return b""

    async def _read(self, item: bytes) -> list[Event | None]:
        self._bytes += len(item)
        if self._bytes > MAX_CELL_BYTES or item[0] not in (*STREAMS, _EVENT):
            raise malformed("a cell's output")
        if name := STREAMS.get(item[0]):
            return [Printed(name, text)] if (text := self._readers[name].decode(item[1:])) else []
        self._results += item.count(b"\n")
        self._values += sum(map(item.count, b"[{,"))
        if (
            self._results > MAX_RESULTS
            or len(self._line) > MAX_RESULT_BYTES
            or self._values > MAX_JSON_VALUES
        ):
            raise malformed("a cell's results")
        *ends, rest = item[1:].split(b"\n")
        found: list[Event | None] = []
        for end in ends:
            line, self._line = bytes(self._line + end), bytearray()
            parse = partial(replies.event, line)
            found.append(parse() if len(line) < _PARSED_ON_THE_LOOP else await in_thread(parse))
        self._line += rest
        return found

    async def _conclude(self) -> ChangePage | None:
        session, before, changes = self._session, self.tree_before, None
        if before:
            after = await orders.unchanged_tree(self.link.channel, session)
            if after and after == before[0]:
                changes = ChangePage([], more=False)
            else:
                with suppress(SpaceError):
                    changes = await in_thread(
                        lambda: _changes(session, before[0], after or tree_now(session))
                    )
        if session.one_off:
            await in_thread(partial(delete_session, session))
        return changes


def _tree_before(session: Session) -> str | None:
    if session.state == State.RUNNING and (link := links.find(session.node_id)):
        with suppress(WireError):
            if tree := link.run(orders.unchanged_tree(link.channel, session)):
                return tree
    return tree_now(session)


def _changes(session: Session, before: str | None, after: str | None) -> ChangePage:
    if before == after:
        return ChangePage([], more=False)
    comparison = Comparison(vaults.files(session, before), vaults.files(session, after))
    return list_changes(comparison, limit=MAX_LISTED_CHANGES)


def start_cell(
    session: Session,
    code: str,
    *,
    language: str | None = None,
    context: str | None = None,
    timeout: float | None = None,
    env: dict[str, str] | None = None,
    with_changes: bool = True,
    showing: Collection[str] = (),
) -> RunningCell:
    """In `context`, or else in the language's own one. `showing` may hold `charts` and `show_saved`."""
    runs_in = "javascript" if language == TYPESCRIPT else language
    args: Message = {
        "id": str(uuid4()),
        "context": context or runs_in or "python",
        "language": runs_in,
        "timeout": timeout or COMMAND_SECONDS,
        "env": env or {},
        "options": {"typescript": language == TYPESCRIPT, **dict.fromkeys(showing, True)},
    }

    async def talk(stream: GuestStream) -> RunningCell:
        with suppress(WireError):  # Then the reply fails too, since the guest runs only code that has ended.
            await stream.send(code.encode())
            stream.end()
        return RunningCell(session, stream, args, await stream.reply(replies.context))

    # Not its text, which is sealed in the session's history under this id.
    audit.record(session.tenant, "code.started", session, command=args["id"], context=args["context"])
    _attendance = attend(session)
    before: list[str | None] = []
    with suppress(SpaceError):  # The cell may still be able to run.
        before = [_tree_before(session)] if with_changes else []
    cell = guests.reach(session, "code.run", args, talk, keep_open=True)
    cell.tree_before = before
    return cell


@dataclass
class Outcome:
    cell: RunningCell
    finished: Finished
    stdout: str = ""
    stderr: str = ""
    results: list[Shown] = field(default_factory=list)
    error: Failure | None = None


def run_cell(session: Session, code: str, **options: Any) -> Outcome:
    """Returns when it has ended. `options` are those of `start_cell`."""
    cell = start_cell(session, code, **options)

    async def collect() -> list[Event]:
        return [event async for event in cell.events() if event]

    try:
        *events, finished = cell.link.run(collect())
    except WireError as error:
        raise explain(error, session, safe_to_repeat=False) from None
    assert isinstance(finished, Finished)
    stdout, stderr = (
        "".join(each.text for each in events if isinstance(each, Printed) and each.stream == name)
        for name in STREAMS.values()
    )
    results = [each for each in events if isinstance(each, Shown)]
    failure = next((each for each in events if isinstance(each, Failure)), None)
    return Outcome(cell, finished, stdout, stderr, results, failure)
