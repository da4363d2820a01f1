"""Which addresses may be dialled. Only the operator can open a private one, and nobody a metadata service."""

import socket
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, replace
from ipaddress import IPv4Address, IPv6Address, ip_address, ip_network
from typing import Self

from space_runtime.egress.hosts import BadHost, Place, address_in

SETTING = "SPACE_EGRESS_PRIVATE_HOSTS"
PROXY_SETTING = "SPACE_EGRESS_PROXY_RESOLVES"

Address = IPv4Address | IPv6Address
Resolver = Callable[[str], list[str]]

# Where clouds hand a machine its credentials: most of them, AWS's containers and IPv6, Tencent, Alibaba,
# Oracle, Azure's host agent and Google's IPv6.
_METADATA = [
    *map(ip_network, ("169.254.169.0/24", "169.254.170.0/24", "fd00:ec2::/32", "169.254.0.23")),
    *map(ip_network, ("100.100.100.200", "192.0.0.192", "168.63.129.16", "fd20:ce::254", "fe80::a9fe:a9fe")),
]
# Python's idea of what is global has changed between its releases, so these are named outright.
_NOT_PUBLIC = [*map(ip_network, ("192.0.0.0/24", "192.88.99.0/24", "fec0::/10", "64:ff9b:1::/48"))]
_CARRY_IPV4 = [*map(ip_network, ("::ffff:0:0/96", "::ffff:0:0:0/96", "64:ff9b::/96", "64:ff9b:1::/48"))]
_IPV4_COMPATIBLE = ip_network("::/96")


class AddressRefused(Exception):
    """Its text is for the tenant, so it names the host and never the address behind it."""


def system_resolver(host: str) -> list[str]:
    return [str(found[4][0]) for found in socket.getaddrinfo(host, None, type=socket.SOCK_STREAM)]


@dataclass(frozen=True)
class AddressRules:
    private: tuple[Place, ...] = ()
    pinned: Mapping[str, str] = field(default_factory=dict)
    resolver: Resolver = system_resolver
    proxy_resolves: bool = False

    @classmethod
    def from_environment(cls, environment: Mapping[str, str]) -> Self:
        """Each entry is `host`, `*.domain` or `host:port`, with an optional `=address` in place of DNS."""
        private, pinned = [], {}
        for number, entry in enumerate(environment.get(SETTING, "").replace(",", " ").split(), 1):
            typed, _, address = entry.partition("=")
            try:
                private.append(place := Place.parse(typed))
                if address:
                    pinned[place.host] = str(ip_address(address.strip("[]")))
            except ValueError as error:
                why = error if isinstance(error, BadHost) else "An IP address must follow the =."
                raise BadHost(f"{SETTING}, entry {number}: {why}") from None
        return cls(tuple(private), pinned, proxy_resolves=environment.get(PROXY_SETTING, "").strip() == "1")

    def also_private(self, places: Iterable[Place]) -> Self:
        return replace(self, private=(*self.private, *places))

    def resolve(self, host: str, port: int) -> list[str]:
        """The addresses to dial, and no others. Blocks; raises OSError for a name that doesn't resolve."""
        return self.checked(host, port, self.without_look_up(host) or self.resolver(host))

    def checked(self, host: str, port: int, answers: list[str]) -> list[str]:
        found = [ip_address(text.partition("%")[0]) for text in dict.fromkeys(answers)]
        meant = [each for address in found for each in _meanings(address)]
        if any(address in network for address in meant for network in _METADATA):
            raise AddressRefused(f"{host} leads to a cloud's metadata service, which is never allowed.")
        if not self.is_named(host, port) and not all(map(_is_public, meant)):
            raise AddressRefused(
                f"{host} leads to a private address. Only the operator can allow that, in {SETTING}."
            )
        return [str(address) for address in found]

    def is_named(self, host: str, port: int) -> bool:
        """By the operator."""
        return any(place.names(host) and place.port in (None, port) for place in self.private)

    def leaves_to_proxy(self, host: str, port: int) -> bool:
        """Whether an upstream proxy may be given the name, which it can resolve to anything."""
        return self.proxy_resolves or self.is_named(host, port)

    def pin_of(self, host: str) -> str | None:
        """The address that the operator gave in place of DNS."""
        names = sorted(self.pinned, key=lambda name: (name.startswith("*"), -len(name)))
        return next((self.pinned[name] for name in names if Place(name).names(host)), None)

    def without_look_up(self, host: str) -> list[str]:
        """Unchecked. Empty if the resolver has to be asked."""
        if address_in(host):
            return [host]
        if pin := self.pin_of(host):
            return [pin]
        # RFC 6761, which not every system's resolver follows.
        return ["127.0.0.1", "::1"] if host == "localhost" or host.endswith(".localhost") else []


def _meanings(address: Address) -> list[Address]:
    """An IPv6 address may stand for an IPv4 one."""
    if isinstance(address, IPv4Address):
        return [address]
    last = IPv4Address(address.packed[-4:])
    if any(address in network for network in _CARRY_IPV4):
        return [last, address] if any(address in network for network in _NOT_PUBLIC) else [last]
    if address in _IPV4_COMPATIBLE:
        return [address, last]
    return [address, *filter(None, [address.sixtofour]), *(address.teredo or ())]


def _is_public(address: Address) -> bool:
    special = address.is_multicast or address.is_reserved or any(address in each for each in _NOT_PUBLIC)
    return address.is_global and not special
