"""What differs with the kind of sandbox that the guest lives in."""

import resource
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

from space_runtime.wire import Message

if TYPE_CHECKING:
    from space_runtime.guest.deputy import Deputy


class Quarters:
    """A sandbox that the node freezes, measures and reads from outside, so there is little to do here."""

    def deputy(self) -> "Deputy | None":
        return None

    def admit(self) -> None:
        """In a new process, while it is still root."""

    def limit(self, max_processes: int) -> None:
        """In a new process, last of all."""
        resource.setrlimit(resource.RLIMIT_NPROC, (max_processes, max_processes))

    def configure(self, hello: Message) -> None:
        pass

    async def hold(self) -> None:
        """Return once no process but the guest runs. Safe to repeat."""

    def release(self, order: Message) -> None:
        pass

    def all_stopped(self) -> bool:
        return True

    def usage(self) -> Message:
        return {}

    def out_of_memory_kills(self) -> int:
        return 0


def counters(table: Path) -> dict[str, int]:
    with suppress(OSError, ValueError):
        return {name: int(value) for name, value in map(str.split, table.read_text().splitlines())}
    return {}
