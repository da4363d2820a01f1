"""What a gateway needs from the session that it serves."""

from collections.abc import Mapping
from typing import Protocol

from space_runtime.egress import Policy
from space_runtime.wire import Message

# Requests to this name never leave the node.
INTERNAL_HOST = "space.internal"


class Owner(Protocol):
    async def policy(self) -> Policy:
        """Asked for each request, and each second while connections are open. May raise WireError."""

    async def secret(self, credential: str) -> Mapping[str, str]:
        """The `values` of a granted credential. The sandbox is shown the message of a WireError."""

    def log(self, exchange: Message) -> None:
        """One that stays open is logged again, under the same id, when it ends."""

    def count(self, size: int) -> None:
        """So many bytes have passed to or from the sandbox."""

    async def internal(self, method: str, target: str, body: bytes) -> tuple[int, Message]:
        """The status and JSON that answer a request to INTERNAL_HOST."""
