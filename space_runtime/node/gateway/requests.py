"""A request from the sandbox, read strictly: one destination, and one way to tell where it ends."""

import re
from dataclasses import dataclass, replace
from typing import Self

import h11

from space_runtime.egress import BadHost, Place, normal_host
from space_runtime.node.gateway import limits
from space_runtime.node.gateway.refusals import Headers, Refusal, bad_request

_AUTHORITY = re.compile(r"(\[[0-9a-fA-F:.]+\]|[\w.-]+)(?::([0-9]{0,5}))?", re.A)
_ABSOLUTE = re.compile(r"(https?|wss?)://(?:[^/?#@]*@)?([^/?#]*)(.*)", re.I)
_FOR_ONE_HOP = {b"connection", b"keep-alive", b"upgrade", b"proxy-connection"}
_FOR_A_PROXY = {b"proxy-authorization", b"proxy-authenticate"}
FRAMING = {b"host", b"content-length", b"transfer-encoding"}


@dataclass(frozen=True)
class Origin:
    host: str
    port: int
    tls: bool = False

    @classmethod
    def parse(cls, authority: str, default_port: int, tls: bool = False) -> Self:
        parts = _AUTHORITY.fullmatch(authority)
        if not parts or not 0 < (port := int(parts[2] or default_port)) < 65536:
            raise bad_request("The request names no valid host and port.")
        try:
            return cls(normal_host(parts[1]), port, tls)
        except BadHost as error:
            raise bad_request(str(error)) from None

    def __str__(self) -> str:
        return str(Place(self.host, self.port))

    def must_be(self, authority: str, what: str, default_port: int) -> None:
        if (named := self.parse(authority, default_port, self.tls)) != self:
            raise Refusal(
                "mismatch", f"The connection is to {self}, but {what} names {named}. They must agree."
            )


@dataclass
class Request:
    origin: Origin
    method: str
    target: str
    headers: Headers
    websocket: bool = False

    @classmethod
    def read(cls, head: h11.Request, tunnel: Origin | None) -> Self:
        """Without a tunnel the target must be a whole URL. `check` comes next."""
        target = head.target.decode()
        if url := _ABSOLUTE.fullmatch(target):
            tls = url[1].lower() in ("https", "wss")
            origin = Origin.parse(url[2], 443 if tls else 80, tls)
            if tunnel and origin != tunnel:
                message = (
                    f"The connection is to {tunnel}, but the URL names {url[1]}://{origin}. They must agree."
                )
                raise Refusal("mismatch", message)
            target = url[3] if url[3].startswith("/") else f"/{url[3]}"
        elif tunnel and (target.startswith("/") or (target == "*" and head.method == b"OPTIONS")):
            origin = tunnel
        else:
            raise bad_request("Send a path inside a tunnel, and a whole http:// or https:// URL outside one.")
        request = cls(origin, head.method.decode(), target, head.headers.raw_items())
        upgrade = b"websocket" in tokens(request.headers, b"upgrade")
        request.websocket = upgrade and request.method == "GET" and not request.has_body
        return request

    def check(self, head: h11.Request) -> None:
        """Also drops what was meant for the gateway alone."""
        origin = self.origin
        if (
            len(self.target) + sum(len(name) + len(value) for name, value in self.headers)
            > limits.MAX_HEAD_BYTES
        ):
            raise head_too_large()
        if self.method.upper() == "CONNECT" or not head.http_version.startswith(b"1."):
            raise bad_request("Only HTTP/1.0 and 1.1 pass, and no tunnel inside a tunnel.")
        if self.get(b"transfer-encoding") and (self.get(b"content-length") or head.http_version == b"1.0"):
            raise bad_request("Transfer-Encoding can't go with Content-Length, or with HTTP/1.0.")
        if sum(name.lower() == b"host" for name, _ in self.headers) == 0:
            self.put(b"Host", str(origin).removesuffix(":443" if origin.tls else ":80").encode())
        origin.must_be((self.get(b"host") or b"").decode("latin-1"), "the Host header", origin.port)
        self.headers = end_to_end(self.headers)
        if self.get(b"te"):
            self.put(b"TE", b"trailers" if b"trailers" in tokens(self.headers, b"te") else None)
        # After any other upgrade, such as to HTTP/2, requests would pass unread.
        if self.websocket:
            self.headers += [(b"Connection", b"Upgrade"), (b"Upgrade", b"websocket")]

    @property
    def path(self) -> str:
        return self.target.partition("?")[0]

    @property
    def has_body(self) -> bool:
        return bool(self.get(b"transfer-encoding") or int(self.get(b"content-length") or 0))

    def copy(self) -> Self:
        return replace(self, headers=list(self.headers))

    def get(self, name: bytes) -> bytes | None:
        return value_of(self.headers, name)

    def put(self, name: bytes, value: bytes | None) -> None:
        self.headers = with_header(self.headers, name, value)


def head_too_large() -> Refusal:
    return bad_request(f"A request's headers may have {limits.MAX_HEAD_BYTES // 1024} KiB.", 431)


def value_of(headers: Headers, name: bytes) -> bytes | None:
    name = name.lower()
    values = [value for each, value in headers if each.lower() == name]
    return b",".join(values) if values else None


def tokens(headers: Headers, name: bytes) -> list[bytes]:
    return [token for each in (value_of(headers, name) or b"").lower().split(b",") if (token := each.strip())]


def with_header(headers: Headers, name: bytes, value: bytes | None) -> Headers:
    """The header once, in its old place and spelling if it had one. None removes it."""
    wanted = name.lower()
    place = next((at for at, (each, _) in enumerate(headers) if each.lower() == wanted), len(headers))
    kept = [header for header in headers if header[0].lower() != wanted]
    if value is not None:
        kept.insert(place, (headers[place][0] if place < len(headers) else name, value))
    return kept


def end_to_end(headers: Headers) -> Headers:
    dropped = _FOR_ONE_HOP | _FOR_A_PROXY | (set(tokens(headers, b"connection")) - FRAMING - {b"te"})
    return [header for header in headers if header[0].lower() not in dropped]
