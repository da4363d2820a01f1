"""Commands: started by one stream, followed by any number, and independent of them all."""

import asyncio
import os
import re
import signal
import time
from contextlib import suppress

from space_runtime.guest import procfs
from space_runtime.guest.account import Account, absolute, shell
from space_runtime.guest.children import Children, Launch, send_signal
from space_runtime.guest.inlet import Inlet
from space_runtime.guest.journal import OUTPUT_TAIL, Journal
from space_runtime.guest.output_log import STDERR, STDOUT, OutputLog
from space_runtime.guest.ptys import open_pty, set_size, size_in
from space_runtime.guest.waiting import Changes, detach, readable, sleep_while_running
from space_runtime.wire import Message, Stream, WireError

KEPT_OUTPUT = 16 * 1024 * 1024
KEPT_FINISHED = 50
KEPT_FINISHED_OUTPUT = 40 * 1024 * 1024

_READ_BYTES = 64 * 1024
# How far a command may run ahead of the caller who started it, before it is made to wait.
_LEAD = 64 * 1024
_LAST_WORDS_BYTES = 8000
_LARGEST_PIPE = 1024 * 1024
# A program can reach these limits and clean up between two looks by the node. Its last words still tell.
_COMPLAINTS = {
    "processes": re.compile(
        rb"fork: (retry: )?Resource temporarily unavailable|Cannot fork|can't start new thread"
        rb"|fork(_exec)?\([^\0]{0,200}Errno 11|spawn \S+ EAGAIN"
    ),
    "disk": re.compile(rb"[Nn]o space left on device"),
}


class Command:
    def __init__(self, args: Message, account: Account, children: Children, journal: Journal) -> None:
        self.id: str = args["id"]
        self.background = bool(args.get("background"))
        self.log = OutputLog(KEPT_OUTPUT)
        self.exit_code: int | None = None
        self.changes = Changes()
        self._text: str = args["command"]
        self._children = children
        self._journal = journal
        self._max_processes = account.max_processes
        self._started_at = time.time()
        self._ended_at: float | None = None
        self._complaint: str | None = None
        self._kills_before = children.quarters.out_of_memory_kills()
        self._timed_out = False
        self._ending: asyncio.Task[None] | None = None
        self._caller_offset: int | None = None if self.background else 0
        self._tag = children.new_tag()
        self._note: str = args.get("note") or ""
        who, size = account.identity(args.get("user")), args.get("pty")
        self.on_terminal = size is not None
        cwd = absolute(args["cwd"]) if args.get("cwd") else who.home if os.path.isdir(who.home) else "/"
        theirs, feed, outputs = _pipes(who.uid) if size is None else _terminal(size_in(size), who.uid)
        self._outputs = outputs
        try:
            self._pid, self._exit = children.spawn(
                Launch(
                    argv=args.get("argv") or [shell(), "-c", "--", self._text],
                    env=account.environment(who.variables | (args.get("env") or {})),
                    cwd=cwd,
                    stdio=theirs,
                    uid=who.uid,
                    gid=who.gid,
                    tag=self._tag,
                    on_terminal=self.on_terminal,
                )
            )
        except BaseException:
            _close(feed, *outputs.values())
            raise
        finally:
            _close(*set(theirs))
        self.stdin = Inlet(feed)
        journal.started(self.id, self._text, background=self.background)
        self.supervisor = detach(self._supervise(outputs, args.get("timeout")))

    @property
    def running(self) -> bool:
        return self.exit_code is None

    def describe(self) -> Message:
        return {
            "id": self.id,
            "command": self._text[:1000],
            "pid": self._pid,
            "background": self.background,
            "started_at": self._started_at,
            "ended_at": self._ended_at,
            "running": self.running,
            "exit_code": self.exit_code,
            "timed_out": self._timed_out,
            "output_bytes": self.log.end,
            "pty": self.on_terminal,
            "note": self._note if self.running else "",
        }

    def control(self, request: Message) -> None:
        if self.running and request.get("terminate"):
            send_signal(self._pid, signal.SIGTERM)
        if self.on_terminal and STDOUT in self._outputs and "cols" in request:
            set_size(self._outputs[STDOUT], *size_in(request))

    async def follow(self, stream: Stream, offset: int, *, caller: bool = False) -> Message:
        offset = min(max(offset, 0), self.log.end)
        while self.running or offset < self.log.end:
            if offset < self.log.start:
                missed, offset = self.log.start - offset, self.log.start
                await stream.send({"type": "gap", "bytes": missed})
            elif offset < self.log.end:
                source, data = self.log.read(offset)
                await stream.send(bytes([source]) + data)
                offset += len(data)
                if caller:
                    self.pace(offset)
            else:
                await self._wait_for_more(offset)
        return {"type": "exited", "complaint": self._complaint, **self.describe()}

    def pace(self, offset: int | None) -> None:
        """Say how far the caller has read, or None when there no longer is one."""
        self._caller_offset = offset
        self.changes.announce()

    async def stop(self) -> None:
        if self._ending is None or self._ending.done():
            self._ending = detach(self._children.kill_tree(self._tag, self._pid))
        await asyncio.wait([self._ending, self.supervisor])

    async def _wait_for_more(self, offset: int) -> None:
        await self.changes.until(lambda: offset < self.log.end or not self.running)

    async def _supervise(self, pipes: dict[int, int], timeout: float | None) -> None:
        for source, fd in pipes.items():
            os.set_blocking(fd, False)
            detach(self._collect(source, fd, pipes))
        timer = detach(self._expire(timeout)) if timeout else None
        code = await self._exit
        if timer:
            timer.cancel()
        if self._ending:
            await self._ending
        # A process left behind may hold the pipes open, so take what is there and don't wait for more.
        for source, fd in pipes.items():
            enough = self.log.end + _LARGEST_PIPE
            with suppress(OSError):
                while self.log.end < enough and (data := os.read(fd, _READ_BYTES)):
                    self.log.append(source, data)
        if code:
            self._complaint = self._suspected_limit()
        self._ended_at = time.time()
        self._journal.ended(
            self.id, code, self.log.tail(OUTPUT_TAIL), self.log.end, timed_out=self._timed_out
        )
        self.exit_code = code
        self.stdin.close()
        self.changes.announce()

    def _suspected_limit(self) -> str | None:
        if self._children.quarters.out_of_memory_kills() > self._kills_before:
            return "memory"
        last_words = self.log.tail(_LAST_WORDS_BYTES, STDERR)
        if b"Errno 11" in last_words and sum(p.threads for p in procfs.table()) >= 0.9 * self._max_processes:
            return "processes"
        return next((name for name, said in _COMPLAINTS.items() if said.search(last_words)), None)

    async def _collect(self, source: int, fd: int, open_pipes: dict[int, int]) -> None:
        while True:
            await self.changes.until(self._may_run_ahead)
            await readable(fd)
            try:
                data = os.read(fd, _READ_BYTES)
            except BlockingIOError:
                continue
            except OSError:
                break  # That is how a terminal ends.
            if not data:
                break
            # Afterwards keep reading, or a server started with `&` would die of a broken pipe.
            if self.running:
                self.log.append(source, data)
                self.changes.announce()
        os.close(open_pipes.pop(source))

    def _may_run_ahead(self) -> bool:
        return not self.running or self._caller_offset is None or self.log.end - self._caller_offset < _LEAD

    async def _expire(self, timeout: float) -> None:
        await sleep_while_running(timeout)
        self._timed_out = True
        await self.stop()


class Commands:
    def __init__(self, account: Account, children: Children, journal: Journal) -> None:
        self.finished_count = 0
        self._account = account
        self._children = children
        self._journal = journal
        self._all: dict[str, Command] = {}
        self._finished: list[Command] = []

    @property
    def any_running(self) -> bool:
        return any(command.running for command in self._all.values())

    async def start(self, stream: Stream) -> Message | None:
        args = stream.args
        if args["id"] in self._all:
            raise WireError("exists", "A command with that id was already started.")
        limit = args.get("max_background", 5)
        if args.get("background") and sum(c.running and c.background for c in self._all.values()) >= limit:
            raise WireError(
                "background_limit", f"{limit} background commands are running, which is the limit."
            )
        command = self._all[args["id"]] = Command(args, self._account, self._children, self._journal)
        command.supervisor.add_done_callback(lambda _: self._retire(command))
        detach(_feed(stream, command, close=not args.get("keep_stdin")))
        try:
            await stream.send({"type": "started", **command.describe()})
            if not command.background:
                return await command.follow(stream, 0, caller=True)
            # The program may read its input much later; the caller need not wait for that.
            await stream.all_received()
            return None
        finally:
            command.pace(None)

    async def follow(self, stream: Stream) -> Message:
        return await self._find(stream).follow(stream, stream.args.get("offset") or 0)

    async def input(self, stream: Stream) -> Message:
        command = self._find(stream)
        if command.stdin.closed:
            raise WireError("invalid", "That command's input is closed.")
        await _feed(stream, command, close=bool(stream.args.get("close")))
        return {}

    async def stop(self, stream: Stream) -> Message:
        command = self._find(stream)
        await command.stop()
        return command.describe()

    async def control(self, stream: Stream) -> Message:
        self._find(stream).control(stream.args)
        return {}

    async def list(self, stream: Stream) -> None:
        for command in [*reversed(self._all.values())]:
            if command.running or not stream.args.get("running"):
                await stream.send(command.describe())

    def _find(self, stream: Stream) -> Command:
        if command := self._all.get(stream.args["id"]):
            return command
        raise WireError("not_found", "No such command.")

    def _retire(self, command: Command) -> None:
        self.finished_count += 1
        self._finished.append(command)
        while (
            len(self._finished) > KEPT_FINISHED
            or sum(c.log.end - c.log.start for c in self._finished) > KEPT_FINISHED_OUTPUT
        ):
            # Foreground commands go first: their output has been delivered already.
            oldest = next((c for c in self._finished[:-1] if not c.background), self._finished[0])
            self._finished.remove(oldest)
            del self._all[oldest.id]


async def _feed(stream: Stream, command: Command, *, close: bool) -> None:
    with suppress(WireError):
        async for item in stream:
            if isinstance(item, bytes):
                await command.stdin.write(item)
    if close:
        command.stdin.close()


def _pipes(uid: int) -> tuple[tuple[int, ...], int, dict[int, int]]:
    """The command's three ends, ours for its input, and ours for each output."""
    (stdin, feed), (stdout, out), (stderr, err) = os.pipe(), os.pipe(), os.pipe()
    # So that the command can reopen them as /dev/stdin, /dev/stdout and /dev/stderr.
    for fd in (stdin, out, err):
        with suppress(OSError):
            os.fchown(fd, uid, uid)
    return (stdin, out, err), feed, {STDOUT: stdout, STDERR: stderr}


def _terminal(size: tuple[int, int], uid: int) -> tuple[tuple[int, ...], int, dict[int, int]]:
    master, slave = open_pty(size, uid)
    return (slave, slave, slave), os.dup(master), {STDOUT: master}


def _close(*fds: int) -> None:
    for fd in fds:
        os.close(fd)
