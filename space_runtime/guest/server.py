"""Which code serves which op, and the ops that concern the sandbox as a whole."""

import asyncio
import errno
import os
import signal
import time
from functools import partial

from space_runtime.guest import procfs, ssh, sudo_server
from space_runtime.guest.account import Account, find_user_id, shell
from space_runtime.guest.children import Children, Launch, send_signal
from space_runtime.guest.commands import Commands
from space_runtime.guest.contexts import Contexts
from space_runtime.guest.files import Files
from space_runtime.guest.journal import Journal
from space_runtime.guest.network import Network
from space_runtime.guest.outlet import Opener
from space_runtime.guest.ports import Ports
from space_runtime.guest.process_calls import ProcessCalls
from space_runtime.guest.quarters import Quarters
from space_runtime.guest.rest import Rest
from space_runtime.guest.terminals import Terminals
from space_runtime.guest.watchers import Watchers
from space_runtime.wire import GUEST_PROTOCOL, Handler, Message, Stream, WireError

_ERROR_CODES = {
    errno.ENOENT: "not_found",
    errno.EEXIST: "exists",
    errno.ENOTEMPTY: "exists",
    errno.EISDIR: "is_a_folder",
    errno.ENOTDIR: "not_a_folder",
    errno.EACCES: "forbidden",
    errno.EPERM: "forbidden",
    errno.EROFS: "forbidden",
    errno.ENOSPC: "disk_limit",
    errno.EDQUOT: "disk_limit",
}
# Below this share of a core, processes that no command or terminal is waiting for count as idle.
_WORKING_SHARE = 0.02


class Server:
    def __init__(self, quarters: Quarters) -> None:
        self._quarters = quarters
        self._account = Account()
        self._children = Children(self._account, quarters)
        self._journal = Journal()
        self._rest = Rest()
        self._commands = commands = Commands(self._account, self._children, self._journal)
        self._terminals = terminals = Terminals(self._account, self._children, self._journal)
        self._contexts = contexts = Contexts(self._account, self._children, self._journal)
        self._files = files = Files(self._account)
        self._network = Network(self._account)
        processes = ProcessCalls(self._account, self._children)
        ports, watchers = Ports(), Watchers(files)
        self._last_look: tuple[float, dict[int, int], int, int, int] = (time.monotonic(), {}, 0, 0, 0)
        self._ops: dict[str, Handler] = {
            "hello": self._hello,
            "status": self._status,
            "rehearse": self._rehearse,
            "network.configure": self._network.configure,
            "journal.follow": self._journal.follow,
            "process.list": processes.describe,
            "process.blockers": processes.blockers,
            "process.kill_largest": processes.kill_largest,
            "command.start": commands.start,
            "command.follow": commands.follow,
            "command.input": commands.input,
            "command.stop": commands.stop,
            "command.control": commands.control,
            "command.list": commands.list,
            "code.run": contexts.run,
            "context.create": contexts.create,
            "context.list": contexts.list,
            "context.interrupt": contexts.interrupt,
            "context.restart": contexts.restart,
            "context.delete": contexts.delete,
            "terminal.attach": terminals.attach,
            "terminal.list": terminals.list,
            "terminal.close": terminals.close,
            "terminal.export": terminals.export,
            "terminal.seed": terminals.seed,
            "port.list": ports.list,
            "port.connect": ports.connect,
            "ssh.connect": partial(ssh.serve, self._account, self._children),
            "file.stat": files.stat,
            "file.list": files.list,
            "file.read": files.read,
            "file.write": files.write,
            "file.mkdir": files.mkdir,
            "file.move": files.move,
            "file.delete": files.delete,
            "watcher.create": watchers.create,
            "watcher.read": watchers.read,
            "watcher.delete": watchers.delete,
            "watcher.follow": watchers.follow,
            "archive.read": partial(self._archive, "read"),
            "archive.write": partial(self._archive, "write"),
        }
        self._deputy = quarters.deputy()
        if self._deputy:
            self._ops |= self._deputy.ops

    def start(self, open_stream: Opener) -> None:
        self._children.start_reaping()
        sudo_server.listen(self._children)
        self._network.listen(open_stream)

    async def handle(self, stream: Stream) -> Message | None:
        if not (serve := self._ops.get(stream.op)):
            raise WireError("unknown_op", f"This session's guest is too old to know {stream.op}.")
        if self._deputy:
            await self._deputy.let_pass(stream.op)
        try:
            with self._rest.serving(stream.op):
                return await serve(stream)
        except WireError:
            raise
        except OSError as error:
            where = f"{os.fsdecode(error.filename)}: " if isinstance(error.filename, str | bytes) else ""
            code = _ERROR_CODES.get(error.errno or 0, "invalid")
            reason = "The session's disk is full" if code == "disk_limit" else error.strerror or error
            raise WireError(code, f"{where}{reason}.") from None
        except UnicodeError:
            raise WireError("invalid", "Some text in the request is not valid Unicode.") from None
        except Exception as error:
            # The guest has no log of its own.
            raise WireError("internal", f"{stream.op} failed with {type(error).__name__}.") from None

    async def _archive(self, direction: str, stream: Stream) -> Message | None:
        # Imported late: its libraries would slow the start of every sandbox.
        from space_runtime.guest import archives

        return await (archives.read if direction == "read" else archives.write)(self._files, stream)

    async def _hello(self, stream: Stream) -> Message:
        account, args = self._account, stream.args
        forked = account.session not in ("", args["session"])
        if not account.session:
            account.uid = 0 if args["single_id"] else find_user_id()
        account.session = args["session"]
        account.max_processes = args["max_processes"]
        self._quarters.configure(args)
        # Only the first hello after a start or a restore has this.
        if "env" in args:
            account.env = args["env"]
            self._journal.forget()
        if forked:
            # The base template's Python takes this signal as its cue to reseed `random`; others ignore it.
            for pid in procfs.pids():
                if os.path.basename(procfs.link(pid, "exe")).startswith("python"):
                    send_signal(pid, signal.SIGURG)
        return {"protocol": GUEST_PROTOCOL}

    async def _rehearse(self, stream: Stream) -> Message:
        """Load what a first command needs, and leave no trace of it."""
        who, tag = self._account.identity(None), self._children.new_tag()
        with open(os.devnull, "r+b") as nothing:
            stdio = [nothing.fileno()] * 3
            launch = Launch([shell(), "-c", ":"], {"LANG": "C.UTF-8"}, "/", stdio, who.uid, who.gid, tag)
            await asyncio.shield(self._children.spawn(launch)[1])
        self._network.rehearse()
        return {}

    async def _status(self, stream: Stream) -> Message:
        processes = procfs.table()
        then, ticks_then, inputs_then, shown_then, cells_then = self._last_look
        now, ticks = time.monotonic(), {process.pid: process.cpu_ticks for process in processes}
        counts = self._terminals.inputs, self._journal.terminal_changes, self._contexts.finished_count
        self._last_look = now, ticks, *counts
        # A child's time moves to its parent when it ends, so only the sum means anything.
        spent = max(sum(ticks.values()) - sum(ticks_then.values()), 0)
        waiting = self._terminals.at_a_prompt | self._contexts.waiting
        ran = self._rest.have_run(processes, ticks_then, waiting, woken=bool(stream.args.get("woken")))
        ran |= counts != (inputs_then, shown_then, cells_then)
        at_rest = self._rest.is_complete(processes, waiting) and ticks == ticks_then
        return {
            "busy": self._commands.any_running
            or self._contexts.any_running
            or self._terminals.any_job(processes)
            or self._terminals.inputs != inputs_then
            or not ticks.keys() <= ticks_then.keys()
            or spent > max(1, _WORKING_SHARE * procfs.TICKS_PER_SECOND * (now - then)),
            "ran": ran,
            "resting": at_rest and not (ran or self._commands.any_running or self._contexts.any_running),
            "cpu_ms": spent * 1000 // procfs.TICKS_PER_SECOND,
            "processes": sum(process.threads for process in processes),
            "commands_finished": self._commands.finished_count + self._contexts.finished_count,
            **(self._deputy.status() if self._deputy else {}),
        }
