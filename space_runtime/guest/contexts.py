"""Contexts: each is one interpreter, which runs its cells in the order in which they came."""

import asyncio
import os
import time
from collections.abc import Callable
from functools import partial

from space_runtime.guest.account import HOME, Account, absolute
from space_runtime.guest.cells import Cell
from space_runtime.guest.children import Children
from space_runtime.guest.interpreter import COMMANDS, Interpreter
from space_runtime.guest.journal import Journal
from space_runtime.guest.waiting import detach, sleep_while_running
from space_runtime.wire import Message, Stream, WireError

MAX_CONTEXTS = 20
# A cell that has not stopped by then takes its interpreter with it.
_STOP_SECONDS = 10
_LOST = "Its variables are lost, and the next cell starts a new one."


class Context:
    def __init__(self, name: str, language: str, cwd: str, start: Callable[[str, str], Interpreter]) -> None:
        self.id, self.language, self.cwd = name, language, cwd
        self.cell: Cell | None = None
        self.turn = asyncio.Lock()
        self._start = start
        self._interpreter: Interpreter | None = None

    def describe(self) -> Message:
        count = self._interpreter.count if self._interpreter and not self._interpreter.exit.done() else 0
        about = {"id": self.id, "language": self.language, "cwd": self.cwd}
        return {**about, "busy": self.cell is not None, "execution_count": count}

    @property
    def waiting_pid(self) -> int | None:
        interpreter = self._interpreter
        return interpreter.pid if interpreter and interpreter.only_waits and not self.cell else None

    def prepare(self) -> bool:
        """Starts its interpreter if need be. True if an earlier one ended unasked."""
        earlier = self._interpreter
        if earlier is None or earlier.exit.done():
            cwd = self.cwd if self.cwd != HOME or os.path.isdir(HOME) else "/"
            self._interpreter = self._start(self.language, cwd)
        return earlier not in (None, self._interpreter) and bool(earlier and earlier.count)

    async def run(self, cell: Cell) -> None:
        interpreter = self._interpreter
        assert interpreter is not None
        interpreter.cell, timer = cell, None
        try:
            await cell.changes.until(lambda: interpreter.ready or interpreter.exit.done() or cell.stopping)
            if interpreter.ready and not cell.stopping:
                # Its time begins here: a slow start is no fault of the cell's.
                timer = detach(_stop_after(cell, cell.args["timeout"]))
                interpreter.send(cell)
                await self._see_through(interpreter, cell)
        finally:
            interpreter.cell = None
            if timer:
                timer.cancel()
        self._explain(interpreter, cell)

    async def _see_through(self, interpreter: Interpreter, cell: Cell) -> None:
        def over() -> bool:
            return interpreter.done or interpreter.exit.done()

        async def insist() -> None:
            for _ in range(_STOP_SECONDS):
                interpreter.interrupt()
                await sleep_while_running(1)
            detach(interpreter.kill())

        await cell.changes.until(lambda: over() or cell.stopping)
        if not over():
            insisting = detach(insist())
            await cell.changes.until(over)
            insisting.cancel()
        else:
            cell.stopping = None

    def _explain(self, interpreter: Interpreter, cell: Cell) -> None:
        died = interpreter.exit.done()
        traceback = cell.error["traceback"] if cell.error else ""
        state = (
            f"It did not stop when asked, so its interpreter was ended. {_LOST}"
            if died
            else "Its variables are kept."
        )
        if cell.stopping == "timeout":
            cell.fail(
                "Timeout", f"The cell was stopped after {cell.args['timeout']:g} seconds. {state}", traceback
            )
        elif cell.stopping:
            cell.fail("Interrupted", f"The cell was interrupted. {state}", traceback)
        elif died and not interpreter.ready:
            said = cell.tail[-1000:].decode(errors="replace").strip()
            cell.fail("InterpreterUnavailable", f"The interpreter for {self.language} did not start. {said}")
        elif died:
            cell.fail(
                "InterpreterCrashed",
                f"The interpreter ended with exit code {interpreter.exit.result()}. {_LOST}",
            )

    async def reset(self) -> None:
        if interpreter := self._interpreter:
            await interpreter.kill()
            if self._interpreter is interpreter:
                self._interpreter = None


async def _stop_after(cell: Cell, seconds: float) -> None:
    await sleep_while_running(seconds)
    cell.stop("timeout")


class Contexts:
    def __init__(self, account: Account, children: Children, journal: Journal) -> None:
        self.finished_count = 0
        self._journal = journal
        self._start = partial(Interpreter, account=account, children=children)
        self._all = {language: Context(language, language, HOME, self._start) for language in COMMANDS}

    @property
    def any_running(self) -> bool:
        return any(context.cell for context in self._all.values())

    @property
    def waiting(self) -> set[int]:
        return {pid for context in self._all.values() if (pid := context.waiting_pid)}

    async def run(self, stream: Stream) -> Message:
        args = stream.args
        context = self._find(args["context"])
        if args.get("language") not in (None, context.language):
            raise WireError("invalid", f"language: That context runs {context.language}.")
        await stream.send({"type": "accepted", **context.describe()})
        code = b"".join([item async for item in stream if isinstance(item, bytes)]).decode(errors="replace")
        try:
            await asyncio.wait_for(context.turn.acquire(), args["timeout"])
        except TimeoutError:
            raise WireError(
                "context_busy", "An earlier cell still runs there, so this one did not."
            ) from None
        try:
            restarted = self._find(context.id).prepare()
        except BaseException:
            context.turn.release()
            raise
        context.cell = cell = Cell(args, code)
        self._journal.started(cell.id, code, language=context.language)
        detach(self._carry_out(context, cell, restarted))
        return await cell.follow(stream)

    async def _carry_out(self, context: Context, cell: Cell, restarted: bool) -> None:
        try:
            await context.run(cell)
        finally:
            cell.conclude()
            code, timed_out = int(bool(cell.error)), cell.stopping == "timeout"
            self._journal.ended(cell.id, code, bytes(cell.tail), cell.output_bytes, timed_out=timed_out)
            cell.outcome = {
                "type": "exited",
                "started_at": cell.started_at,
                "ended_at": time.time(),
                "exit_code": code,
                "timed_out": timed_out,
                "truncated": cell.truncated,
                "restarted": restarted,
                "execution_count": context.describe()["execution_count"],
            }
            self.finished_count += 1
            context.cell = None
            context.turn.release()
            cell.changes.announce()

    async def create(self, stream: Stream) -> Message:
        args = stream.args
        if len(self._all) >= MAX_CONTEXTS:
            raise WireError("context_limit", f"The session has {MAX_CONTEXTS} contexts, which is the limit.")
        context = Context(args["id"], args["language"], absolute(args.get("cwd") or HOME), self._start)
        context.prepare()
        self._all[context.id] = context
        return context.describe()

    async def list(self, stream: Stream) -> None:
        for context in [*self._all.values()]:
            await stream.send(context.describe())

    async def interrupt(self, stream: Stream) -> Message:
        """Replies once the cell has ended. With `cell`, it stops that one or none."""
        context = self._find(stream.args["id"])
        if (cell := context.cell) and stream.args.get("cell") in (None, cell.id):
            cell.stop("interrupt")
            await cell.changes.until(lambda: cell.outcome)
        return context.describe()

    async def restart(self, stream: Stream) -> Message:
        context = self._find(stream.args["id"])
        await context.reset()
        return context.describe()

    async def delete(self, stream: Stream) -> Message:
        """A language's own context is only emptied."""
        context = self._find(stream.args["id"])
        if context.id not in COMMANDS:
            del self._all[context.id]
        await context.reset()
        return {}

    def _find(self, name: str) -> Context:
        if context := self._all.get(name):
            return context
        raise WireError("not_found", "No such context. It may have been lost with the session's processes.")
