"""One session's way out. It is the gateway's owner, and serves the streams that the guest opens."""

import asyncio
import json
import re
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Any

from space_runtime.egress import BadHost, Place, Policy, normal_host
from space_runtime.egress.hosts import WEB_PORTS
from space_runtime.node.gateway import INTERNAL_HOST, Gateway
from space_runtime.node.guest_link import GuestLink
from space_runtime.node.network import settings
from space_runtime.node.network.asking import Asking
from space_runtime.node.network.log import Log
from space_runtime.node.network.outside import Outside
from space_runtime.node.network.rights import Rights
from space_runtime.wire import Message, Stream, WireError

_BRIEFING_SECONDS = 10
# Beyond so many connections each gets a small window, which bounds what waits for a slow sandbox.
_WIDE_STREAMS = 16
_ALIAS = re.compile(rf"([0-9]+(?:-[0-9]+){{3}})\.{re.escape(INTERNAL_HOST)}\.?", re.I)


class Outlet:
    def __init__(self, session: str, outside: Outside, mark_active: Callable[[], None]) -> None:
        self._outside = outside
        self._mark_active = mark_active
        self._rights = Rights(session, outside.portal)
        self._log = Log(session, outside.portal)
        self._asking = Asking(session, outside.portal, self._catch_up)
        self._gateway = Gateway(self, outside.upstream)
        self._is_open = False
        self._streams: set[Stream] = set()
        self._link: GuestLink | None = None
        self._briefed: tuple[GuestLink, dict[str, str], str] | None = None
        self._briefing = asyncio.Lock()
        self._background: set[asyncio.Task[None]] = set()

    def open(self) -> None:
        """Before the sandbox runs: a restored process may make a request at once."""
        self._rights.forget()
        self._is_open = True

    def close(self) -> None:
        self._is_open, self._link = False, None
        for stream in [*self._streams]:
            stream.close(_closed())
        self._gateway.close()
        self._rights.forget()

    async def flush(self) -> None:
        await self._log.flush()

    async def retire(self) -> None:
        await self._log.flush()
        self._log.abandon()

    def connected(self, link: GuestLink) -> None:
        self._link = link
        self._background.add(task := asyncio.create_task(self.brief_guest()))
        task.add_done_callback(self._background.discard)

    def forget(self) -> None:
        self._rights.forget()

    async def refresh(self) -> None:
        self._rights.forget()
        if self._is_open:
            await asyncio.gather(self._gateway.refresh(), self.brief_guest())

    async def brief_guest(self) -> None:
        """Return once the guest has today's variables. Whatever starts a program waits for this."""
        async with self._briefing:
            self._rights.forget_failures()
            try:
                policy = await self.policy()
            except WireError:
                # The guest may hold a snapshot's placeholders.
                policy = Policy()
            if not (link := self._link) or self._briefed == (link, policy.env, policy.ca_certificate):
                return
            self._briefed = None
            with suppress(WireError, TimeoutError):
                await self._send_settings(link, policy)
                self._briefed = link, policy.env, policy.ca_certificate

    async def serve(self, stream: Stream) -> Message | None:
        # The guest chose these, and they may be large.
        op, host, port, name = stream.op, *map(stream.args.get, ("host", "port", "name"))
        host, name = _unaliased(host), _unaliased(name)
        stream.op, stream.args = op[:64], {}
        if not self._is_open:
            raise _closed()
        if op == "gateway.name" and _is_name(name) and host is port is None:
            return {"ports": await self._ports_of(str(name))}
        as_proxy = host is port is None
        if op != "gateway.connect" or name or not (as_proxy or (_is_name(host) and type(port) is int)):
            raise WireError("invalid", "The node does not know that request.")
        if len(self._streams) >= _WIDE_STREAMS:
            stream.narrow()
        self._streams.add(stream)
        try:
            await self._gateway.serve(stream, host, port)
        finally:
            self._streams.remove(stream)
        return None

    async def policy(self) -> Policy:
        if not self._is_open:
            raise _closed()
        return await self._rights.policy()

    async def secret(self, credential: str) -> Mapping[str, str]:
        if not self._is_open:
            raise _closed()
        return await self._rights.secret(credential)

    def log(self, exchange: Message) -> None:
        self._log.add(exchange)

    def count(self, size: int) -> None:
        """Only traffic keeps a session awake, never a connection that is merely open."""
        self._mark_active()
        self._log.count(size)

    async def internal(self, method: str, target: str, body: bytes) -> tuple[int, Message]:
        return await self._asking.answer(method, target, body)

    async def _catch_up(self) -> None:
        self._rights.forget()
        await self.brief_guest()

    async def _send_settings(self, link: GuestLink, policy: Policy) -> None:
        async with asyncio.timeout(_BRIEFING_SECONDS):
            with link.open("network.configure") as stream:
                await stream.send(json.dumps(settings.for_guest(policy, self._outside.registries)).encode())
                stream.end()
                await stream.reply()

    async def _ports_of(self, name: str) -> list[int]:
        """By the rules alone. The name is resolved only once a connection to it has been allowed."""
        try:
            host = normal_host(name)
        except BadHost:
            return []
        if host == INTERNAL_HOST:
            return [*WEB_PORTS]
        policy = await self.policy()
        if not await self._gateway.allows_name(host):
            return []
        rules = [*policy.rules, *(rule for binding in policy.credentials for rule in binding.rules)]
        places = [rule.place for rule in rules]
        if policy.registries:
            places += [registry.place for registry in self._outside.registries.allowed]
        if policy.public_internet:
            places.append(Place(host))
        return sorted({port for place in places if place.names(host) for port in place.ports})


def _unaliased(name: Any) -> Any:
    """Only a look-up leads a plain TCP client to the gateway, so each IPv4 address has a name too."""
    alias = _ALIAS.fullmatch(name) if _is_name(name) else None
    return alias[1].replace("-", ".") if alias else name


def _is_name(value: object) -> bool:
    return isinstance(value, str) and len(value) <= 255


def _closed() -> WireError:
    return WireError("not_running", "The session is not running.")
