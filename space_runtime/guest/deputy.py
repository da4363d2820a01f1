"""What the guest does in the node's place, in a sandbox that the node can't look into."""

import asyncio

from space_runtime.guest.layer.calls import LayerCalls
from space_runtime.guest.layer.scanner import Source
from space_runtime.guest.quarters import Quarters
from space_runtime.wire import Handler, Message, Stream

# The node's own calls. Any other could change a file, or start a program that does.
_WHILE_HELD = ("hello", "status", "journal.", "layer.", "process.", "network.", "terminal.export")


class Deputy:
    def __init__(self, quarters: Quarters, source: Source) -> None:
        self._quarters = quarters
        self._layer = layer = LayerCalls(source)
        self._released = asyncio.Event()
        self._released.set()
        self.ops: dict[str, Handler] = {
            "process.hold": self._hold,
            "process.release": self._release,
            "layer.fill": layer.fill,
            "layer.touched": layer.touched,
            "layer.changes": layer.changes,
            "layer.stored": layer.stored,
        }

    async def let_pass(self, op: str) -> None:
        if not op.startswith(_WHILE_HELD):
            await self._released.wait()

    def status(self) -> Message:
        usage = self._quarters.usage()
        if "disk_bytes" not in usage:
            usage["disk_bytes"] = self._layer.used_bytes()
        kills = self._quarters.out_of_memory_kills()
        held = not self._released.is_set()
        return {
            **usage,
            "out_of_memory_kills": kills,
            "held": held,
            "all_stopped": held and self._quarters.all_stopped(),
        }

    async def _hold(self, stream: Stream) -> Message:
        self._released.clear()
        await self._quarters.hold()
        return {}

    async def _release(self, stream: Stream) -> Message:
        self._quarters.release(stream.args)
        self._released.set()
        return {}
