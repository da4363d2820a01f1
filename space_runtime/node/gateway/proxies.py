"""The node's own way out, if it must go through a proxy."""

from base64 import b64encode
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from ipaddress import ip_network
from typing import Self
from urllib.parse import unquote_to_bytes, urlsplit

from space_runtime.egress import BadHost, normal_host
from space_runtime.egress.hosts import address_in
from space_runtime.node.gateway.refusals import Headers


@dataclass(frozen=True)
class Proxy:
    host: str
    port: int
    tls: bool
    authorization: str = field(repr=False)

    @classmethod
    def from_environment(cls, environment: Mapping[str, str], name: str) -> Self | None:
        if not (url := _setting(environment, name)):
            return None
        with suppress(ValueError):
            parts = urlsplit(url if "://" in url else f"http://{url}")
            if parts.scheme in ("http", "https"):
                tls, authorization = parts.scheme == "https", ""
                if parts.username is not None:
                    pair = unquote_to_bytes(f"{parts.username}:{parts.password or ''}")
                    authorization = f"Basic {b64encode(pair).decode()}"
                return cls(
                    normal_host(parts.hostname or ""), parts.port or (443 if tls else 80), tls, authorization
                )
        raise BadHost(
            f"{name} must be an http:// or https:// address, such as http://proxy.example.com:3128."
        )

    @property
    def headers(self) -> Headers:
        return [(b"Proxy-Authorization", self.authorization.encode())] if self.authorization else []


@dataclass(frozen=True)
class Proxies:
    http: Proxy | None = None
    https: Proxy | None = None
    exceptions: tuple[str, ...] = ()

    @classmethod
    def from_environment(cls, environment: Mapping[str, str]) -> Self:
        exceptions = tuple(_setting(environment, "NO_PROXY").lower().replace(",", " ").split())
        http, https = (Proxy.from_environment(environment, name) for name in ("HTTP_PROXY", "HTTPS_PROXY"))
        return cls(http, https, exceptions)

    def choose(self, host: str, port: int, *, plain_http: bool) -> Proxy | None:
        proxy = self.http if plain_http else self.https
        return proxy if proxy and not any(_excepts(each, host, port) for each in self.exceptions) else None


def _setting(environment: Mapping[str, str], name: str) -> str:
    return (environment.get(name.lower()) or environment.get(name, "")).strip()


def _excepts(entry: str, host: str, port: int) -> bool:
    if entry == "*":
        return True
    if entry.count(":") == 1 or "]:" in entry:
        entry, _, only_port = entry.rpartition(":")
        if only_port != str(port):
            return False
    if address := address_in(host):
        with suppress(ValueError):
            return address in ip_network(entry.strip("[]"), strict=False)
        return False
    return f".{host}".endswith("." + entry.lstrip("*").strip("."))
