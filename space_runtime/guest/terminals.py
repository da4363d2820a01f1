"""Terminals: a shell on a pseudo-terminal, shared by its viewers."""

import asyncio
import os
import signal
from contextlib import suppress
from dataclasses import dataclass

from space_runtime.guest import procfs
from space_runtime.guest.account import HOME, Account, shell
from space_runtime.guest.children import Children, Launch, send_signal
from space_runtime.guest.inlet import Inlet
from space_runtime.guest.journal import OUTPUT_TAIL, Journal, Recorder
from space_runtime.guest.ptys import open_pty, set_size, size_in
from space_runtime.guest.scrollback import LEAVE_ALTERNATE_SCREEN, RESTORE_DEFAULTS, Scrollback
from space_runtime.guest.shell_marks import Ended, Marks, Prompt
from space_runtime.guest.waiting import Changes, detach, readable
from space_runtime.wire import Message, Stream, WireError

MAX_TERMINALS = 16

_PIECE_BYTES = 16 * 1024
# The program waits for its quickest viewer, as over SSH, but not for one that has stopped reading.
_LEAD = 32 * 1024
_PATIENCE_SECONDS = 0.5
_CATCH_UP_BYTES = 16 * 1024
_BASHRC = os.path.join(os.path.dirname(__file__), "bashrc")
_RESTART_NOTE = b"\r\n\x1b[2m[The files came back, but not the processes. This is a new shell.]\x1b[0m\r\n"


@dataclass(eq=False)
class _Viewer:
    offset: int
    stalled: bool = False


class Terminal:
    def __init__(
        self, args: Message, account: Account, children: Children, journal: Journal, earlier: bytes = b""
    ) -> None:
        self.name: str = args["name"]
        self.size = size_in(args)
        self.scrollback = Scrollback()
        self.exit_code: int | None = None
        self.at_a_prompt = False
        self._children = children
        self._journal = journal
        self._viewers: set[_Viewer] = set()
        self._changes = Changes()
        self._tag = children.new_tag()
        self._recorder = Recorder(self.name, self.scrollback, self.size)
        self._marks = Marks()
        # The id of the command that the shell is running, and where its output began.
        self._command: tuple[str, int] | None = None
        if earlier:
            self.scrollback.append(earlier)
            leave = LEAVE_ALTERNATE_SCREEN if self.scrollback.on_alternate_screen() else b""
            self.scrollback.append(leave + RESTORE_DEFAULTS + _RESTART_NOTE)
        self._master, slave = open_pty(self.size, account.uid)
        try:
            self.pid, self._exit = children.spawn(
                Launch(
                    argv=["/bin/bash", "--init-file", _BASHRC] if shell() == "/bin/bash" else [shell(), "-l"],
                    env=account.environment({"TERM": "xterm-256color", "COLORTERM": "truecolor"}),
                    cwd=_first_usable(args.get("cwd"), HOME),
                    stdio=(slave, slave, slave),
                    uid=account.uid,
                    gid=account.uid,
                    tag=self._tag,
                    on_terminal=True,
                )
            )
        except BaseException:
            os.close(self._master)
            raise
        finally:
            os.close(slave)
        self._keyboard = Inlet(os.dup(self._master))
        os.set_blocking(self._master, False)
        self.supervisor = detach(self._supervise())

    def describe(self) -> Message:
        return {"name": self.name, "cols": self.size[0], "rows": self.size[1], "viewers": len(self._viewers)}

    async def show(self, stream: Stream) -> Message:
        viewer = _Viewer(self.scrollback.end)
        self._viewers.add(viewer)
        try:
            size = await self._repaint(stream, viewer, self.scrollback.repaint())
            while self.exit_code is None or viewer.offset < self.scrollback.end:
                if size != self.size:
                    size = self.size
                    await stream.send({"type": "size", "cols": size[0], "rows": size[1]})
                elif viewer.offset < self.scrollback.start:
                    size = await self._repaint(stream, viewer, self.scrollback.repaint(_CATCH_UP_BYTES))
                elif data := self.scrollback.read(viewer.offset, _PIECE_BYTES):
                    viewer.offset += len(data)
                    viewer.stalled = False
                    self._changes.announce()
                    await stream.send(data)
                else:
                    await self._wait_for_news(viewer, size)
            return {"type": "exit", "exit_code": self.exit_code}
        finally:
            self._viewers.remove(viewer)
            self._changes.announce()

    async def type(self, keys: bytes) -> None:
        await self._keyboard.write(keys)

    def resize(self, request: Message) -> None:
        size = size_in(request, self.size)
        if size != self.size and self.exit_code is None:
            self.size = size
            set_size(self._master, *size)
            self._journal.resized(self._recorder, size)
            self._changes.announce()

    async def close(self) -> None:
        """Like closing a window: the shell is hung up on, and what was started with nohup lives on."""
        if not self._exit.done():
            send_signal(self.pid, signal.SIGHUP)
        await asyncio.wait([self.supervisor], timeout=1)
        if not self._exit.done():
            await self._children.kill_tree(self._tag, self.pid)
        await asyncio.wait([self.supervisor])

    async def _wait_for_news(self, viewer: _Viewer, size: tuple[int, int]) -> None:
        await self._changes.until(
            lambda: viewer.offset < self.scrollback.end or size != self.size or self.exit_code is not None
        )

    async def _repaint(self, stream: Stream, viewer: _Viewer, screen: bytes) -> tuple[int, int]:
        viewer.offset, (cols, rows) = self.scrollback.end, self.size
        await stream.send({"type": "reset", "cols": cols, "rows": rows})
        await stream.send(screen)
        if len(screen) < viewer.offset and self.scrollback.on_alternate_screen():
            detach(self._provoke_redraw())
        return cols, rows

    async def _provoke_redraw(self) -> None:
        """A full-screen program may have drawn parts of its screen before what is kept."""
        for extra_rows in (1, 0):
            if self.exit_code is None:
                set_size(self._master, self.size[0], self.size[1] + extra_rows)
                await asyncio.sleep(0.05)

    async def _supervise(self) -> None:
        collector = detach(self._collect())
        code = await self._exit
        collector.cancel()
        await asyncio.wait([collector])
        with suppress(OSError):
            for _ in range(8):
                self._take(os.read(self._master, _PIECE_BYTES))
        self._end_command(code)
        self._journal.closed(self._recorder)
        self.exit_code = code
        self._keyboard.close()
        os.close(self._master)
        self._changes.announce()

    async def _collect(self) -> None:
        while True:
            await self._wait_for_viewers()
            await readable(self._master)
            try:
                data = os.read(self._master, _PIECE_BYTES)
            except BlockingIOError:
                continue
            except OSError:
                data = b""
            if data:
                self._take(data)
            else:
                # Nobody holds the other end just now.
                await asyncio.sleep(0.05)

    def _take(self, data: bytes) -> None:
        for item in self._marks.feed(data):
            if isinstance(item, bytes):
                self.scrollback.append(item)
            elif isinstance(item, Ended):
                self._end_command(item.exit_code)
            elif isinstance(item, Prompt):
                self.at_a_prompt = True
            else:
                self.at_a_prompt = False
                if item.command and not self._command:
                    self._command = _new_id(), self.scrollback.end
                    self._journal.started(self._command[0], item.command, terminal=self.name)
        self._journal.record(self._recorder)
        self._changes.announce()

    def _end_command(self, exit_code: int) -> None:
        if self._command:
            (name, start), end, self._command = self._command, self.scrollback.end, None
            output = self.scrollback.read(max(start, self.scrollback.start, end - OUTPUT_TAIL), OUTPUT_TAIL)
            self._journal.ended(name, exit_code, output, end - start)

    async def _wait_for_viewers(self) -> None:
        def caught_up() -> bool:
            offsets = [viewer.offset for viewer in self._viewers if not viewer.stalled]
            return not offsets or self.scrollback.end - max(offsets) < _LEAD

        if caught_up():
            return
        try:
            async with asyncio.timeout(_PATIENCE_SECONDS):
                await self._changes.until(caught_up)
        except TimeoutError:
            for viewer in self._viewers:
                viewer.stalled = True


class Terminals:
    def __init__(self, account: Account, children: Children, journal: Journal) -> None:
        self.inputs = 0
        self._account = account
        self._children = children
        self._journal = journal
        self._open: dict[str, Terminal] = {}

    @property
    def at_a_prompt(self) -> set[int]:
        return {terminal.pid for terminal in self._open.values() if terminal.at_a_prompt}

    def any_job(self, processes: list[procfs.Process]) -> bool:
        shells = {terminal.pid for terminal in self._open.values()}
        return any(p.session in shells and p.pid not in shells and not p.ended for p in processes)

    async def attach(self, stream: Stream) -> Message:
        stream.narrow()
        terminal = self._open.get(stream.args["name"]) or self._start(stream.args)
        terminal.resize(stream.args)
        keys = asyncio.create_task(self._take_keys(stream, terminal))
        try:
            return await terminal.show(stream)
        finally:
            keys.cancel()

    async def list(self, stream: Stream) -> Message:
        return {"terminals": [terminal.describe() for terminal in self._open.values()]}

    async def close(self, stream: Stream) -> Message:
        if not (terminal := self._open.get(stream.args["name"])):
            raise WireError("not_found", "No such terminal.")
        await terminal.close()
        return {}

    async def export(self, stream: Stream) -> None:
        for terminal in [*self._open.values()]:
            folder = procfs.link(terminal.pid, "cwd")
            await stream.send(terminal.describe() | ({"cwd": folder} if folder.isprintable() else {}))
            await stream.send(terminal.scrollback.repaint())

    async def seed(self, stream: Stream) -> Message:
        """Start a terminal below the screen, and in the folder, of one whose processes were lost."""
        earlier = b"".join([item async for item in stream if isinstance(item, bytes)])
        if stream.args["name"] not in self._open:
            self._start(stream.args, earlier)
        return {}

    def _start(self, args: Message, earlier: bytes = b"") -> Terminal:
        if len(self._open) >= MAX_TERMINALS:
            raise WireError("terminal_limit", f"{MAX_TERMINALS} terminals are open, which is the limit.")
        terminal = self._open[args["name"]] = Terminal(
            args, self._account, self._children, self._journal, earlier
        )
        terminal.supervisor.add_done_callback(lambda _: self._open.pop(terminal.name))
        return terminal

    async def _take_keys(self, stream: Stream, terminal: Terminal) -> None:
        with suppress(WireError):
            async for item in stream:
                if isinstance(item, bytes):
                    self.inputs += 1
                    await terminal.type(item)
                elif item.get("type") == "resize":
                    terminal.resize(item)


def _first_usable(*folders: str | None) -> str:
    return next((each for each in folders if each and os.path.isdir(each) and os.access(each, os.X_OK)), "/")


def _new_id() -> str:
    """From the kernel, so that two forks differ."""
    digits = os.urandom(16).hex()
    return "-".join((digits[:8], digits[8:12], digits[12:16], digits[16:20], digits[20:]))
