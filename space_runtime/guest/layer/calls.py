"""The node's calls about the layer."""

import asyncio
import time
from collections.abc import Generator, Iterator
from contextlib import closing, suppress

from space_runtime.guest import procfs
from space_runtime.guest.body import Body
from space_runtime.guest.layer.filling import Filling
from space_runtime.guest.layer.listing import Listing
from space_runtime.guest.layer.scanner import Scanner, Source, unhurried
from space_runtime.guest.waiting import detach
from space_runtime.wire import Message, Stream
from space_runtime.wire.steps import PIECE_BYTES, line

_MEASURING_REST_FACTOR = 20


class LayerCalls:
    def __init__(self, source: Source) -> None:
        self._scanner = Scanner(source)
        self._turn = asyncio.Lock()
        # The node's name for the files as it last heard of them. None if it may have missed some.
        self._known_as: str | None = None
        self._told = False
        self._mapped: set[bytes] = set()
        self._measure_again_at = 0.0

    async def fill(self, stream: Stream) -> Message:
        async with self._turn:
            scanner = self._scanner
            await unhurried(scanner.scan(walk=False))
            if tree := stream.args["tree"]:
                await Filling(Body(stream), scanner.source.root, scanner.source.skipped).run()
                await unhurried(scanner.scan(walk=False))
            scanner.root.mark_nothing()
            scanner.root_changed, self._known_as = False, tree
        return {}

    async def touched(self, stream: Stream) -> Message:
        # A look that is cut short would have to be made again as a walk.
        await asyncio.shield(detach(self._catch_up()))
        return {"touched": bool(self._scanner.root.unsent or self._scanner.root_changed)}

    async def changes(self, stream: Stream) -> None:
        async with self._turn:
            scanner, since = self._scanner, stream.args["since"]
            # A write through a mapping raises no event, and need not move any time.
            before, self._mapped = self._mapped, set(procfs.writable_mappings())
            for path in before | self._mapped:
                scanner.distrust(path)
            await unhurried(scanner.scan(walk=stream.args["walk"]))
            if whole := since is None or since != self._known_as:
                scanner.root.mark_everything()
                scanner.root_changed = True
            self._known_as, self._told = None, False
            await stream.send({"whole": whole})
            with closing(_batched(Listing(scanner).steps())) as batches:
                for batch in batches:
                    await stream.send(batch)
                    await asyncio.sleep(0)
            self._told = True

    async def stored(self, stream: Stream) -> Message:
        self._known_as = stream.args["tree"] if self._told else None
        return {}

    def used_bytes(self) -> int:
        """As of the last look. This starts the next, unless looking takes much of the time."""
        if not self._turn.locked() and time.monotonic() >= self._measure_again_at:
            detach(self._measure())
        return self._scanner.used_bytes

    async def _measure(self) -> None:
        async with self._turn:
            began = time.monotonic()
            with suppress(OSError):
                await unhurried(self._scanner.scan(walk=False))
            self._measure_again_at = began + (time.monotonic() - began) * _MEASURING_REST_FACTOR

    async def _catch_up(self) -> None:
        async with self._turn:
            await unhurried(self._scanner.scan(walk=False))


def _batched(steps: Iterator[bytes]) -> Generator[bytes, None, None]:
    batch = bytearray()
    for step in steps:
        batch += step
        if len(batch) >= PIECE_BYTES:
            yield bytes(batch)
            batch.clear()
    yield bytes(batch) + line("end")
