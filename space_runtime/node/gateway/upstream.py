"""Dialling out, for all of a node's sessions: checked addresses, verified TLS and the node's proxy."""

import asyncio
import socket
import ssl
import time
from collections.abc import Awaitable, Callable, Iterable, Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from functools import cached_property
from ipaddress import ip_address
from itertools import zip_longest
from typing import Literal, Self

import h11

from space_runtime.egress import AddressRefused, AddressRules, Place
from space_runtime.egress.addresses import PROXY_SETTING
from space_runtime.node.gateway import limits
from space_runtime.node.gateway.look_ups import Answer, LookUps
from space_runtime.node.gateway.peers import Peer
from space_runtime.node.gateway.pipes import Pipe, SocketPipe
from space_runtime.node.gateway.proxies import Proxies, Proxy
from space_runtime.node.gateway.refusals import Refusal, shown, upstream_failed
from space_runtime.node.gateway.registries import Registry
from space_runtime.node.gateway.tls import TlsPipe

Dialer = Callable[[str, int], Awaitable[socket.socket]]


@dataclass(frozen=True)
class Route:
    host: str
    port: int
    carries: Literal["http", "https", "tcp"]
    # The public internet rule doesn't reach the private hosts that the operator named.
    public_only: bool = False


class Link:
    """One connection to a server. `proxy` is set if that is a proxy, which takes whole URLs."""

    def __init__(self, route: Route, raw: SocketPipe, pipe: Pipe, proxy: Proxy | None) -> None:
        self.route, self.pipe, self.proxy = route, pipe, proxy
        self.peer = Peer(pipe, h11.CLIENT)
        self.rested_at: float | None = None
        self._raw = raw

    def can_carry(self, route: Route) -> bool:
        if route != self.route or time.monotonic() - (self.rested_at or 0) > limits.REUSE_SECONDS:
            return False
        # Bytes that came unasked would be taken for the next reply.
        unread = self.peer.http.trailing_data[0] or (
            isinstance(self.pipe, TlsPipe) and not self.pipe.is_quiet()
        )
        return not unread and self._raw.is_quiet()

    def close(self) -> None:
        self._raw.close()


async def dial(address: str, port: int) -> socket.socket:
    connection = socket.socket(socket.AF_INET6 if ":" in address else socket.AF_INET)
    try:
        connection.setblocking(False)
        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        await asyncio.get_running_loop().sock_connect(connection, (address, port))
    except BaseException:
        connection.close()
        raise
    return connection


class Upstream:
    def __init__(
        self,
        addresses: AddressRules,
        registries: Iterable[Registry] = (),
        *,
        ca_file: str | None = None,
        proxies: Proxies | None = None,
        dialer: Dialer = dial,
    ) -> None:
        self.addresses, self.registries = addresses, tuple(registries)
        self.connections = 0
        self._ca_file, self._proxies, self._dialer = ca_file, proxies or Proxies(), dialer
        # Its own threads, since slow look-ups must not hold up snapshots.
        self._threads = ThreadPoolExecutor(limits.MAX_NODE_LOOK_UPS, "look-up")
        self._proxy_look_ups = LookUps()

    @classmethod
    def from_environment(cls, environment: Mapping[str, str], registries: Iterable[Registry] = ()) -> Self:
        """Raises BadHost for a setting that makes no sense."""
        addresses, proxies = AddressRules.from_environment(environment), Proxies.from_environment(environment)
        return cls(addresses, registries, ca_file=environment.get("SSL_CERT_FILE") or None, proxies=proxies)

    async def open(self, route: Route, look_ups: LookUps) -> Link:
        """Only for a route that the policy allows, since even a look-up carries data out."""
        name = shown(route.host, route.port)
        try:
            async with asyncio.timeout(limits.DIAL_SECONDS):
                return await self._open(route, look_ups)
        except AddressRefused as error:
            raise Refusal("private_address", str(error)) from None
        except ssl.SSLCertVerificationError as error:
            raise upstream_failed(
                f"The certificate of {name} is not trusted: {error.verify_message}"
            ) from None
        except ssl.SSLError:
            raise upstream_failed(f"{name} did not complete a TLS handshake.") from None
        except TimeoutError:
            raise upstream_failed(f"{name} did not take the connection in time.", 504) from None
        except socket.gaierror:
            raise upstream_failed(f"The name {route.host} does not resolve.") from None
        except (OSError, h11.ProtocolError):
            raise upstream_failed(f"{name} can't be reached.") from None

    async def _open(self, route: Route, look_ups: LookUps) -> Link:
        proxy = self._proxies.choose(route.host, route.port, plain_http=route.carries == "http")
        rules = self._rules_for(route)
        by_name = rules.leaves_to_proxy(route.host, route.port)
        try:
            addresses = await self._resolve(rules, route, look_ups)
        except OSError:
            if not (proxy and by_name):
                raise
            addresses = []  # Behind a proxy a node often has no DNS for outside names.
        if self.addresses.pin_of(route.host) or any(ip_address(each).is_loopback for each in addresses):
            proxy = None
        raw = SocketPipe(await (self._dial_proxy(proxy) if proxy else self._dial(addresses, route.port)))
        try:
            pipe: Pipe = await self._secured(raw, proxy.host) if proxy and proxy.tls else raw
            if proxy and not (by_name and route.carries == "http"):
                host = route.host if by_name else min(addresses, key=lambda address: ":" in address)
                pipe, proxy = await _tunnel(pipe, proxy, route, host), None
            if route.carries == "https":
                pipe = await self._secured(pipe, route.host)
        except BaseException:
            raw.close()
            raise
        return Link(route, raw, pipe, proxy)

    def proxy_login(self, host: str, port: int) -> str:
        """What a plain HTTP request there may carry for the node's proxy, which may repeat it."""
        proxy = self._proxies.choose(host, port, plain_http=True)
        return proxy.authorization if proxy else ""

    def _rules_for(self, route: Route) -> AddressRules:
        if route.public_only:
            return replace(self.addresses, private=())
        return self.addresses.also_private(registry.place for registry in self.registries)

    async def _resolve(self, rules: AddressRules, route: Route, look_ups: LookUps) -> list[str]:
        return rules.checked(route.host, route.port, await self._unchecked(route.host, look_ups))

    async def _unchecked(self, host: str, look_ups: LookUps) -> list[str]:
        return self.addresses.without_look_up(host) or await look_ups.addresses(host, self._ask)

    def _ask(self, host: str) -> Answer:
        return asyncio.get_running_loop().run_in_executor(self._threads, self._look_up, host)

    def _look_up(self, host: str) -> list[str]:
        return _by_turns(self.addresses.resolver(host))[: limits.MAX_ADDRESSES]

    async def _dial_proxy(self, proxy: Proxy) -> socket.socket:
        try:
            return await self._dial(await self._unchecked(proxy.host, self._proxy_look_ups), proxy.port)
        except OSError:
            raise upstream_failed("The node's own proxy can't be reached.") from None

    async def _dial(self, addresses: list[str], port: int) -> socket.socket:
        waiting = _by_turns(addresses)
        while waiting:
            address = waiting.pop(0)
            try:
                async with asyncio.timeout(limits.NEXT_ADDRESS_SECONDS if waiting else None):
                    return await self._dialer(address, port)
            except OSError:
                if not waiting:
                    raise
        raise socket.gaierror

    async def _secured(self, pipe: Pipe, host: str) -> TlsPipe:
        secured = TlsPipe(pipe, self._context, host)
        await secured.handshake()
        return secured

    @cached_property
    def _context(self) -> ssl.SSLContext:
        try:
            context = ssl.create_default_context(cafile=self._ca_file)
        except OSError:
            raise Refusal(
                "unavailable", "The node can't read the certificates in its SSL_CERT_FILE.", 503
            ) from None
        context.set_alpn_protocols(["http/1.1"])
        return context


def _by_turns(addresses: list[str]) -> list[str]:
    """From each family, so that broken IPv6 costs one wait."""
    families: dict[bool, list[str]] = {}
    for address in dict.fromkeys(addresses):
        families.setdefault(":" in address, []).append(address)
    return [address for turn in zip_longest(*families.values()) for address in turn if address]


async def _tunnel(pipe: Pipe, proxy: Proxy, route: Route, host: str) -> Pipe:
    peer, target = Peer(pipe, h11.CLIENT), str(Place(host, route.port)).encode()
    request = h11.Request(method="CONNECT", target=target, headers=[(b"Host", target), *proxy.headers])
    await peer.send(request, h11.EndOfMessage())
    while not isinstance(reply := await peer.receive(), h11.Response):
        pass
    if reply.status_code >= 300:
        advice = (
            f"If it takes only names, the operator can set {PROXY_SETTING}." if host != route.host else ""
        )
        raise proxy_refused(route, reply.status_code, advice)
    return peer.switched()


def proxy_refused(route: Route, status: int, advice: str = "") -> Refusal:
    name = shown(route.host, route.port)
    return upstream_failed(f"The node's own proxy answered {status} for {name}. {advice}".strip())
