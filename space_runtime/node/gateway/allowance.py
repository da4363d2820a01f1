"""The memory in which one session's bodies may be held whole."""

from collections.abc import Iterator
from contextlib import contextmanager

from space_runtime.node.gateway import limits


class Allowance:
    def __init__(self) -> None:
        self.used = 0

    @contextmanager
    def holding(self) -> Iterator["Held"]:
        held = Held(self)
        try:
            yield held
        finally:
            self.used -= len(held.data)
            held.data = bytearray()


class Held:
    def __init__(self, allowance: Allowance) -> None:
        self._allowance = allowance
        self.data = bytearray()

    def add(self, data: bytes) -> bool:
        """Takes it in any case, and says whether there is room for more."""
        self.data += data
        self._allowance.used += len(data)
        return (
            len(self.data) <= limits.MAX_HELD_BODY_BYTES
            and self._allowance.used <= limits.MAX_HELD_SESSION_BYTES
        )
