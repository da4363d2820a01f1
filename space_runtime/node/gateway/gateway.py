"""One session's gateway. It admits connections, and ends those that have lost their right or gone silent."""

import asyncio
import time
from dataclasses import dataclass, replace

import h11

from space_runtime.egress import BadHost, Policy, normal_host
from space_runtime.node.gateway import limits, permits
from space_runtime.node.gateway.connection import Connection
from space_runtime.node.gateway.context import Line, Shared
from space_runtime.node.gateway.exchange import Stale
from space_runtime.node.gateway.owner import INTERNAL_HOST, Owner
from space_runtime.node.gateway.pipes import StreamPipe, stop
from space_runtime.node.gateway.records import Record
from space_runtime.node.gateway.refusals import Refusal
from space_runtime.node.gateway.requests import Origin
from space_runtime.node.gateway.upstream import Upstream
from space_runtime.wire import Stream, WireError


@dataclass(eq=False)
class _Open:
    line: Line
    pipe: StreamPipe
    work: asyncio.Task[None]
    client_ended: asyncio.Task[None]
    cut_by: Refusal | None = None
    # What it was last found to be allowed under.
    checked: tuple[object, Policy] | None = None

    def cut(self, refusal: Refusal) -> None:
        if self.cut_by is None:
            self.cut_by = refusal
            if self.line.record:
                self.line.record.fail(refusal)
            self.work.cancel()


class Gateway:
    def __init__(self, owner: Owner, upstream: Upstream) -> None:
        self._shared = Shared(owner, upstream)
        self._open: set[_Open] = set()
        self._enforced = Policy()
        self._watcher: asyncio.Task[None] | None = None

    async def serve(self, stream: Stream, host: str | None = None, port: int | None = None) -> None:
        """One TCP connection: to a proxy, or straight to `host` and `port`. WireError means a reset."""
        upstream, origin = self._shared.upstream, _origin(host, port)
        pipe = StreamPipe(stream, self._shared.owner.count)
        crowded = upstream.connections >= limits.MAX_NODE_CONNECTIONS
        if len(self._open) >= (limits.ASSURED_CONNECTIONS if crowded else limits.MAX_CONNECTIONS):
            message = f"Too many connections are open. A session may have {limits.MAX_CONNECTIONS}."
            return await pipe.write(Refusal("limit", message, 503).as_bytes())
        line = Line(self._shared)
        work = asyncio.create_task(Connection(line, pipe).run(origin))
        self._open.add(each := _Open(line, pipe, work, asyncio.create_task(stream.all_received())))
        upstream.connections += 1
        self._watcher = self._watcher or asyncio.create_task(self._watch())
        try:
            await asyncio.wait([work])
            if each.cut_by:
                raise WireError(each.cut_by.reason, each.cut_by.message)
            work.result()
        except (OSError, Stale, h11.ProtocolError):
            raise WireError("reset", "The connection broke.") from None
        finally:
            upstream.connections -= 1
            self._open.discard(each)
            if not self._open and self._watcher:
                self._watcher.cancel()
                self._watcher = None
            await stop(work, each.client_ended)

    async def allows_name(self, name: str) -> bool:
        """For a DNS stub. Nothing is looked up, and a refusal is logged."""
        try:
            host = normal_host(name)
            policy = await self._shared.policy()
        except (BadHost, Refusal):
            return False
        if host == INTERNAL_HOST or permits.knows_name(policy, self._shared.upstream.registries, host):
            return True
        record = Record(self._shared.owner.log, "dns", host, None)
        record.fail(Refusal("not_allowed", f"{host} is not allowed for this session."))
        record.finish()
        return False

    async def refresh(self) -> None:
        """The policy has changed. If the new one can't be had, nothing stays open."""
        if self._open:
            try:
                self._enforce(await self._shared.policy())
            except Refusal:
                self._enforce(Policy())

    def close(self) -> None:
        """Ends what is open. New connections are still served."""
        for each in self._open:
            each.cut(Refusal("interrupted", "The session was stopped.", 503))

    def _enforce(self, policy: Policy) -> None:
        if (lasting := replace(policy, valid_for=0, ca_key="")) != self._enforced:
            self._enforced = lasting
        for each in self._open:
            allowed_by = each.line.allowed_by
            if allowed_by and each.checked != (allowed_by, self._enforced):
                each.checked = allowed_by, self._enforced
                if not allowed_by(policy):
                    each.cut(Refusal("revoked", "The rule or grant that allowed this has ended."))

    async def _watch(self) -> None:
        confirmed = time.monotonic()
        while True:
            await asyncio.sleep(limits.RECHECK_SECONDS)
            for each in self._open:
                self._tend(each)
            try:
                if any(each.line.allowed_by for each in self._open):
                    self._enforce(
                        await self._shared.policy()
                    )  # A grant expires with no word from the portal.
                confirmed = time.monotonic()
            except Refusal as refusal:
                for each in self._open if time.monotonic() - confirmed > limits.UNCONFIRMED_SECONDS else ():
                    if each.line.record and each.line.record.fields["credential"]:
                        each.cut(refusal)

    def _tend(self, each: _Open) -> None:
        if each.line.record:
            each.line.record.tell_if_long()
        most = limits.HALF_CLOSED_SECONDS if each.client_ended.done() else limits.SILENT_SECONDS
        if time.monotonic() - each.pipe.last_used > most:
            each.cut(Refusal("timeout", f"Nothing passed for {most} seconds.", 504))


def _origin(host: object, port: object) -> Origin | None:
    """These are the guest's words."""
    if host is None and port is None:
        return None
    if not isinstance(host, str) or type(port) is not int or not 0 < port < 65536:
        raise WireError("invalid", "Give a host and a port from 1 to 65535.")
    try:
        return Origin(normal_host(host), port)
    except BadHost as error:
        raise WireError("invalid", str(error)) from None
