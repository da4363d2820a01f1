"""Host names, from the many ways to write one to the single way that rules compare."""

import ipaddress
import re
from contextlib import suppress
from dataclasses import dataclass
from typing import Self

import idna

WEB_PORTS = (80, 443)
MAX_TYPED_LENGTH = 2048

_LABEL = re.compile(r"[a-z0-9_]([a-z0-9_-]{0,61}[a-z0-9_])?")
# Resolvers read names such as 0x7f.1 and 2130706433 as addresses.
_NUMBER = re.compile(r"0x[0-9a-f]*|[0-9]+")
_TYPED = re.compile(r"(?:(?P<scheme>[a-z][a-z0-9+.-]*)://|//)?(?P<authority>[^/?#\\]*).*", re.I | re.S)
# As git has it: git@host:team/repo.
_GIT_REMOTE = re.compile(r"\A([\w.-]+@[\w.-]+):(?=[a-z~/])", re.I)
_AUTHORITY = re.compile(r"(?P<host>\[[^\]]*\]|[^:]*)(?::(?P<port>.*))?", re.S)
_PORT_OF_SCHEME = {"ssh": 22, "git": 9418, "postgres": 5432, "postgresql": 5432, "mysql": 3306, "redis": 6379}


class BadHost(ValueError):
    """Its text never repeats the input, since a pasted URL may hold a password."""


def address_in(host: str) -> ipaddress.IPv4Address | ipaddress.IPv6Address | None:
    with suppress(ValueError):
        if "%" not in host:
            return ipaddress.ip_address(host)
    return None


def normal_host(text: str) -> str:
    """Lower-case ASCII with no trailing dot, or an address in its usual form and without brackets."""
    if len(text) > MAX_TYPED_LENGTH:
        raise BadHost("A host name has at most 253 characters.")
    bracketed = text.startswith("[") and text.endswith("]")
    if address := address_in(text[1:-1] if bracketed else text.removesuffix(".")):
        return str(address)
    try:
        labels = idna.uts46_remap(text, std3_rules=False).removesuffix(".").split(".")
        labels = [label if label.isascii() else idna.alabel(label).decode() for label in labels]
    except (idna.IDNAError, UnicodeError):
        raise BadHost("That is not a valid international host name.") from None
    host = ".".join(labels)
    if len(host) > 253:
        raise BadHost("A host name has at most 253 characters.")
    if not all(map(_LABEL.fullmatch, labels)):
        raise BadHost("Give a host name such as api.example.com: letters, digits and hyphens between dots.")
    if _NUMBER.fullmatch(labels[-1]):
        raise BadHost("Write an IPv4 address as four plain numbers, such as 203.0.113.7.")
    return host


@dataclass(frozen=True)
class Place:
    """A host, or with `*.` every host below a domain. Without a port it means ports 80 and 443."""

    host: str
    port: int | None = None

    @classmethod
    def parse(cls, typed: str) -> Self:
        """As people type or paste it. Of a URL only the host and port count."""
        if len(typed) > MAX_TYPED_LENGTH:
            raise BadHost(f"Give at most {MAX_TYPED_LENGTH} characters.")
        parts = _TYPED.fullmatch(_GIT_REMOTE.sub(r"ssh://\1/", typed.strip(" \t\r\n\u00a0\u200b\ufeff\"'<>")))
        assert parts
        authority = parts["authority"].rpartition("@")[2]
        if address := address_in(authority):
            return cls(str(address))
        split = _AUTHORITY.fullmatch(authority)
        assert split
        host, port = split["host"], _port(split["port"], (parts["scheme"] or "").lower())
        if host == "*":
            raise BadHost("A lone * would allow every host. An admin can switch on the public internet.")
        if not host.startswith(("*.", ".")):
            return cls(normal_host(host), port)
        domain = normal_host(host.partition(".")[2])
        if address_in(domain) or "." not in domain:
            raise BadHost("A wildcard needs a domain of two parts or more, as in *.example.com.")
        return cls(f"*.{domain}", port)

    def __str__(self) -> str:
        host = f"[{self.host}]" if ":" in self.host else self.host
        return host if self.port is None else f"{host}:{self.port}"

    @property
    def is_wildcard(self) -> bool:
        return self.host.startswith("*.")

    @property
    def ports(self) -> tuple[int, ...]:
        return WEB_PORTS if self.port is None else (self.port,)

    def names(self, host: str) -> bool:
        """`host` has been through `normal_host`."""
        return host.endswith(self.host[1:]) if self.is_wildcard else host == self.host

    def covers(self, host: str, port: int) -> bool:
        return port in self.ports and self.names(host)


def _port(text: str | None, scheme: str) -> int | None:
    if not text:
        return _PORT_OF_SCHEME.get(scheme)
    if not (text.isascii() and text.isdecimal() and len(text) <= 5 and 1 <= int(text) <= 65535):
        raise BadHost("A port is a number from 1 to 65535.")
    return int(text)
