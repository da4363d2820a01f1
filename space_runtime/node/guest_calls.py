"""The portal's calls to one session's guest, passed on."""

import shlex
import time

from space_runtime.node.guest_link import MAX_STREAMS, GuestLink
from space_runtime.node.journal import Journal
from space_runtime.node.port_calls import PORT_OPS, PortCalls
from space_runtime.node.watch import Watch
from space_runtime.wire import Message, Stream, WireError, relay

# Looking at a session does not keep it awake. For terminals, the guest reports typing by itself.
_PASSIVE_OPS = {
    *("terminal.attach", "terminal.list", "command.list", "command.follow"),
    *("file.list", "file.stat", "process.list", "port.list", "context.list"),
    *("watcher.read", "watcher.follow"),
}
# How the journal words the calls that change files.
_FILE_VERBS = {
    "file.write": "write",
    "file.mkdir": "mkdir",
    "file.move": "move",
    "file.delete": "delete",
    "archive.write": "unpack into",
}


def starts_a_program(op: str) -> bool:
    return op in ("command.start", "terminal.attach", "code.run", "context.create") or op.startswith("ssh.")


class GuestCalls:
    def __init__(self, journal: Journal) -> None:
        self._journal = journal
        self._open: set[Stream] = set()
        self._ports = PortCalls()

    @property
    def any_active(self) -> bool:
        return any(stream.op not in _PASSIVE_OPS for stream in self._open)

    def interrupt(self, why: WireError) -> None:
        for stream in [*self._open]:
            stream.close(why)
        self._ports.interrupt(why)

    async def serve(self, outer: Stream, link: GuestLink, watch: Watch) -> None:
        op, args, began = outer.args["op"], outer.args["args"], time.time()
        if op in PORT_OPS:
            return await self._ports.serve(outer, link, watch.mark_active)
        if len(self._open) >= MAX_STREAMS:
            raise WireError(
                "too_many_streams", f"This session has {MAX_STREAMS} open calls, which is the limit."
            )
        if op == "terminal.attach":
            outer.narrow()

        def note_file_call(reply: Message) -> Message:
            paths = [args[key] for key in ("path", "source", "destination") if key in args]
            self._journal.note_file_call(args.get("title") or f"{_FILE_VERBS[op]} {shlex.join(paths)}", began)
            return reply

        with link.open(op, **args) as inner:
            self._open.add(inner)
            try:
                await relay(outer, inner, note_file_call if op in _FILE_VERBS else watch.name_limit)
            finally:
                self._open.remove(inner)
                if op not in _PASSIVE_OPS:
                    watch.mark_active()
