"""The process that holds a context's state, and the pipes to it."""

import asyncio
import json
import os
import signal
from contextlib import suppress
from pathlib import Path

from space_runtime.guest.account import Account
from space_runtime.guest.cells import Cell
from space_runtime.guest.children import Children, Launch
from space_runtime.guest.inlet import Inlet
from space_runtime.guest.output_log import STDERR, STDOUT
from space_runtime.guest.waiting import detach

_ROOT = Path(__file__).parents[2]
# The working folder comes onto the path only later, or a `json.py` there would break the start.
_PYTHON = (
    "import sys; sys.path[0] = {root!r}; "
    "from space_runtime.interpreters.{name} import main; del sys.path[0]; main()"
)
COMMANDS = {
    "python": ["python3", "-c", _PYTHON.format(root=str(_ROOT), name="python")],
    "javascript": [
        "node",
        "--expose-internals",
        "--no-warnings",
        f"{_ROOT}/space_runtime/interpreters/javascript.js",
    ],
    "sql": ["python3", "-c", _PYTHON.format(root=str(_ROOT), name="sql")],
    "bash": ["python3", "-c", _PYTHON.format(root=str(_ROOT), name="bash")],
}
_DEFAULT_ENV = {"javascript": {"NODE_PATH": "/usr/local/lib/node_modules"}}
_READ_BYTES = 64 * 1024
_READS_AT_ONCE = 17  # The largest pipe, and no more: a process left behind may write for ever.
_MAX_LINE = 9 * 1024 * 1024


class Interpreter:
    def __init__(self, language: str, cwd: str, account: Account, children: Children) -> None:
        self.cell: Cell | None = None
        self.ready = self.done = self.only_waits = False
        self.count = 0
        self._language = language
        self._account = account
        self._children = children
        self._tag = children.new_tag()
        self._env = account.environment()
        self._line = bytearray()
        self._sources: dict[int, int] = {}
        (out, stdout), (err, stderr), (requests, ask), (told, events), (stops, halt) = (
            os.pipe() for _ in range(5)
        )
        theirs = (os.open(os.devnull, os.O_RDONLY), stdout, stderr, requests, events, stops)
        try:
            for fd in (stdout, stderr):
                with suppress(OSError):
                    os.fchown(fd, account.uid, account.uid)
            env = _DEFAULT_ENV.get(language, {}) | self._env
            launch = Launch(COMMANDS[language], env, cwd, theirs, account.uid, account.uid, self._tag)
            self.pid, self.exit = children.spawn(launch)
        except BaseException:
            for fd in (out, err, ask, told, halt):
                os.close(fd)
            raise
        finally:
            for fd in theirs:
                os.close(fd)
        self._requests, self._stops, self._events = Inlet(ask), Inlet(halt), told
        for fd, source in ((out, STDOUT), (err, STDERR), (told, 0)):
            os.set_blocking(fd, False)
            self._sources[fd] = source
            asyncio.get_running_loop().add_reader(fd, self._read, fd)
        self.exit.add_done_callback(lambda _: self._ended())

    def send(self, cell: Cell) -> None:
        """With what has changed in the session's variables, such as a newly granted credential's."""
        old, new = self._env, self._account.environment()
        changed = {name: new.get(name) for name in old.keys() | new.keys() if old.get(name) != new.get(name)}
        request = {"code": cell.code, "env": cell.args.get("env") or {}, "changed_env": changed}
        self._env, self.done, self.count = new, False, self.count + 1
        detach(self._requests.write(json.dumps(cell.args.get("options", {}) | request).encode() + b"\n"))

    def interrupt(self) -> None:
        with suppress(OSError):
            os.killpg(self.pid, signal.SIGINT)
        if self._language == "javascript":
            detach(self._stops.write(b"!"))

    async def kill(self) -> None:
        """With all that it started."""
        await self._children.kill_tree(self._tag, self.pid)
        await asyncio.shield(self.exit)
        await asyncio.sleep(0)

    def _ended(self) -> None:
        self._drain(*self._sources)
        self._requests.close()
        self._stops.close()
        if self.cell:
            self.cell.changes.announce()

    def _drain(self, *fds: int) -> None:
        for fd in fds:
            for _ in range(_READS_AT_ONCE):
                if fd not in self._sources or not self._read(fd):
                    break

    def _read(self, fd: int) -> bool:
        try:
            data = os.read(fd, _READ_BYTES)
        except BlockingIOError:
            return False
        if not data:
            asyncio.get_running_loop().remove_reader(fd)
            del self._sources[fd]
            os.close(fd)
        elif fd == self._events:
            self._hear(data)
        elif self.cell:
            self.cell.write(self._sources[fd], data)
        return bool(data)

    def _hear(self, data: bytes) -> None:
        *ends, rest = data.split(b"\n")
        for end in ends:
            line, self._line = bytes(self._line + end), bytearray()
            self._drain(*(fd for fd in self._sources if fd != self._events))
            # The code that it runs can write anything here.
            with suppress(ValueError, LookupError, TypeError, AttributeError, RecursionError):
                self._take(line)
        if len(self._line) < _MAX_LINE:
            self._line += rest

    def _take(self, line: bytes) -> None:
        event, cell = json.loads(line), self.cell
        self.ready |= event["type"] == "ready"
        self.done |= event["type"] == "done"
        self.only_waits = event.get("alarm") is False
        if cell:
            if event["type"] == "result":
                cell.show(line, event)
            elif event["type"] == "error" and not cell.error:
                cell.fail(*(str(event[name]) for name in ("name", "message", "traceback")))
            cell.changes.announce()
