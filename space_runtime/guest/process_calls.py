"""The ops that list processes, and that end the ones which go past a limit."""

import asyncio
import itertools
import os
import signal

from space_runtime.guest import procfs
from space_runtime.guest.account import Account
from space_runtime.guest.children import Children, send_signal
from space_runtime.wire import Message, Stream

_MAX_LISTED = 1000


class ProcessCalls:
    def __init__(self, account: Account, children: Children) -> None:
        self._account, self._children = account, children

    async def describe(self, stream: Stream) -> None:
        names = {0: "root", self._account.uid: "user"}
        for process in itertools.islice((p for p in procfs.table() if not p.ended), _MAX_LISTED):
            owner = procfs.owner(process.pid)
            await stream.send(
                {
                    "pid": process.pid,
                    "parent": process.parent,
                    "name": process.name,
                    "command": procfs.command_line(process.pid),
                    "user": names.get(owner, str(owner)),
                    "memory_bytes": process.resident_pages * os.sysconf("SC_PAGE_SIZE"),
                    "cpu_ms": process.cpu_ticks * 1000 // procfs.TICKS_PER_SECOND,
                }
            )

    async def blockers(self, stream: Stream) -> Message:
        found = itertools.islice(procfs.deleted_but_held(), 5)
        return {"blockers": [{"pid": p.pid, "process": p.name, "path": path} for p, path in found]}

    async def kill_largest(self, stream: Stream) -> Message:
        """End whatever holds the most memory, or is writing the most, or has the most processes."""
        processes = [process for process in procfs.table() if not process.ended]
        if stream.args["by"] == "processes":
            return {"process": await self._kill_largest_tree(processes)}
        if stream.args["by"] == "memory":
            weights = {process: process.resident_pages for process in processes}
        else:
            before = {process: procfs.bytes_written(process.pid) for process in processes}
            await asyncio.sleep(0.1)
            weights = {p: procfs.bytes_written(p.pid) - written for p, written in before.items()}
        largest = max(weights, key=weights.__getitem__, default=None)
        if largest is None or weights[largest] <= 0:
            return {"process": None}
        send_signal(largest.pid, signal.SIGKILL)
        return {"process": largest.name}

    async def _kill_largest_tree(self, processes: list[procfs.Process]) -> str | None:
        trees: dict[int, list[procfs.Process]] = {}
        for process in processes:
            trees.setdefault(procfs.tag_of(process.pid) or 0, []).append(process)
        # The node's count is up to a second old, and the culprit may have ended since.
        if sum(process.threads for process in processes) <= self._account.max_processes:
            return None
        tag, members = max(trees.items(), key=lambda tree: sum(process.threads for process in tree[1]))
        await asyncio.shield(self._children.kill_tree(tag, members[0].pid))
        return members[0].name
