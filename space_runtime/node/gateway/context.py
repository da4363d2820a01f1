"""What the connections of one session share, and what each shows to the gateway that watches it."""

import asyncio
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

from space_runtime.egress import Policy
from space_runtime.node.gateway import limits
from space_runtime.node.gateway.allowance import Allowance
from space_runtime.node.gateway.certificates import Certificates
from space_runtime.node.gateway.look_ups import LookUps
from space_runtime.node.gateway.masking import Secrets
from space_runtime.node.gateway.owner import Owner
from space_runtime.node.gateway.records import Record
from space_runtime.node.gateway.refusals import Refusal
from space_runtime.node.gateway.requests import Origin
from space_runtime.node.gateway.upstream import Link, Route, Upstream
from space_runtime.wire import WireError


@dataclass
class Shared:
    owner: Owner
    upstream: Upstream
    certificates: Certificates = field(default_factory=Certificates)
    allowance: Allowance = field(default_factory=Allowance)
    look_ups: LookUps = field(default_factory=LookUps)

    async def policy(self) -> Policy:
        try:
            async with asyncio.timeout(limits.POLICY_SECONDS):
                return await self.owner.policy()
        except (WireError, TimeoutError):
            message = "The portal can't be asked what this session may reach. Try again shortly."
            raise Refusal("unavailable", message, 503) from None


class Line:
    """One connection from the sandbox: what it is doing now, by what right, and its link to a server."""

    def __init__(self, shared: Shared) -> None:
        self.shared = shared
        self.record: Record | None = None
        self.allowed_by: Callable[[Policy], bool] | None = None
        self.link: Link | None = None
        self._secrets: tuple[list[bytes], Secrets] = [], Secrets()

    @contextmanager
    def recording(self, protocol: str, origin: Origin) -> Iterator[Record]:
        record = self.record = Record(self.shared.owner.log, protocol, origin.host, origin.port)
        try:
            yield record
        except Refusal as refusal:
            record.fail(refusal)
            if protocol != "tcp":
                record.fields["status"] = record.fields["status"] or refusal.status
            raise
        finally:
            self.record = self.allowed_by = None
            record.finish()

    def secrets(self, values: list[bytes]) -> Secrets:
        """Their forms take a while to work out, and the next request mostly needs the same."""
        if values != self._secrets[0]:
            self._secrets = values, Secrets(values)
        return self._secrets[1]

    async def dial(self, route: Route) -> Link:
        if not (self.link and self.link.can_carry(route)):
            self.hang_up()
            self.link = await self.shared.upstream.open(route, self.shared.look_ups)
        return self.link

    def hang_up(self) -> None:
        if self.link:
            self.link.close()
            self.link = None
