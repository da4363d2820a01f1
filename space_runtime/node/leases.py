"""Sessions whose tenant's key is on a lease. If nobody renews it, the node saves and removes them itself.

What it saved is named in a receipt, which holds only addresses and waits until the portal has recorded it.
"""

import asyncio
import json
import logging
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from pathlib import Path

from space_runtime.node.fence import now
from space_runtime.setup.cache import write_atomically
from space_runtime.store import StoreError
from space_runtime.wire import Message

log = logging.getLogger(__name__)

_LOOK_SECONDS = 0.2
_RETRY_SECONDS = 3


@dataclass
class Lease:
    vault: Message | None = field(default=None, repr=False)
    save_at: float = 0
    ends_at: float = 0
    revoked: bool = False
    # Its files are saved, and its processes can't be. If the node did that by itself, the portal needs this.
    held: bool = False
    receipt: Message | None = None
    leaving: bool = False  # The node is about to exit.

    @property
    def forfeit(self) -> bool:
        """Only a revocation costs unsaved work. Silence never does."""
        return self.revoked and now() >= self.ends_at


class Leases:
    def __init__(
        self, put_away: Callable[[str], Awaitable[None]], kill: Callable[[str], Awaitable[None]]
    ) -> None:
        self._put_away = put_away
        self._kill = kill
        self._leases: dict[str, Lease] = {}
        self._watchers: set[asyncio.Task[None]] = set()

    def get(self, session: str) -> Lease | None:
        return self._leases.get(session)

    def note(self, session: str, vault: Message) -> None:
        """`vault` is as in an order. Without terms, the session needs no lease."""
        if (terms := vault.get("lease")) is None:
            return self.drop(session)
        if (lease := self._leases.get(session)) is None:
            lease = self._leases[session] = Lease()
            self._watchers.add(task := asyncio.create_task(self._watch(session, lease)))
            task.add_done_callback(self._watchers.discard)
        if vault["key"]:
            lease.vault = {"name": vault["name"], "key": vault["key"]}
        lease.save_at, lease.ends_at = now() + terms["save_in"], now() + terms["ends_in"]
        lease.revoked = terms["revoked"]

    def drop(self, session: str) -> None:
        self._leases.pop(session, None)

    def check(self, session: str) -> None:
        """From any thread. It ends a save or a restore that has outlasted a revoked key."""
        if (lease := self._leases.get(session)) and lease.forfeit:
            raise StoreError("The tenant's key has been revoked.")

    async def put_all_away(self) -> None:
        for lease in self._leases.values():
            lease.leaving = True
        await asyncio.gather(*map(self._try, [*self._leases]))

    async def _watch(self, session: str, lease: Lease) -> None:
        attempt: asyncio.Task[None] | None = None
        again_at, killed = 0.0, False
        while self._leases.get(session) is lease:
            if lease.forfeit and not killed:
                killed, again_at = True, 0
                await self._kill(session)  # An order may hold the session's lock for long.
            if now() >= max(lease.save_at, again_at) and (attempt is None or attempt.done()):
                attempt, again_at = asyncio.create_task(self._try(session)), now() + _RETRY_SECONDS
            await asyncio.sleep(_LOOK_SECONDS)
        if attempt:
            await attempt

    async def _try(self, session: str) -> None:
        lease = self._leases.get(session)
        try:
            await self._put_away(session)
        except Exception as error:
            log.error("Session %s could not be saved before its key's lease ended: %r", session, error)
        if lease and now() >= lease.ends_at:
            lease.vault = None


class Receipts:
    def __init__(self, folder: Path) -> None:
        self._folder = folder

    def write(self, session: str, epoch: int, saved: Message) -> None:
        self._folder.mkdir(exist_ok=True)
        # The reason can name a process and its file.
        receipt = {"epoch": epoch, "saved": saved | {"memory_error": None}}
        write_atomically(self._folder / session, json.dumps(receipt))

    def read(self, session: str, epoch: int) -> Message | None:
        try:
            receipt = json.loads((self._folder / session).read_text())
        except FileNotFoundError:
            return None
        return dict(receipt["saved"]) if receipt["epoch"] == epoch else None

    def discard(self, session: str) -> None:
        (self._folder / session).unlink(missing_ok=True)
