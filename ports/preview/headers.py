"""What changes in the headers on the way in and on the way out."""

import re
from collections.abc import Iterable

from django.conf import settings

from ports import origins
from ports.preview.request import ACCESS_HEADER, COOKIE, Request, is_ours

Headers = list[tuple[bytes, bytes]]

_FRAMING = {b"content-length", b"transfer-encoding"}
_OF_ONE_HOP = {b"connection", b"keep-alive", b"proxy-connection", b"te", b"trailer", b"upgrade"}
_KEPT_OUT = {ACCESS_HEADER, b"host", b"cookie", b"expect", b"forwarded", b"proxy-authorization"}
_PROXY_NOTES = (b"x-forwarded-", b"x-real-ip", b"space-preview-")
# These would reach beyond the preview's own origin, outlast its access, or give orders to a proxy in front.
_KEPT_IN = {
    *(b"alt-svc", b"clear-site-data", b"strict-transport-security", b"set-cookie2"),
    *(b"nel", b"report-to", b"origin-agent-cluster", b"cross-origin-resource-policy"),
    *(b"x-sendfile", b"x-lighttpd-send-file", b"x-reproxy-url", b"surrogate-control", b"proxy-authenticate"),
}
_ADDED = [
    (b"Content-Security-Policy", b"frame-ancestors 'self'"),
    (b"Cross-Origin-Resource-Policy", b"same-origin"),
    (b"Origin-Agent-Cluster", b"?1"),
]
_FOR_SHARED_CACHES = (b"public", b"private", b"s-maxage")


def inwards(request: Request, port: int) -> Headers:
    # Dev servers trust names under `localhost` and refuse others, so others are disguised.
    inner = (request.origin if origins.is_local() else f"http://localhost:{port}").encode("latin-1")
    outer = request.origin.encode("latin-1")
    headers = [(b"Host", inner.partition(b"//")[2]), (b"Space-Preview-Origin", outer)]
    for name, value in _end_to_end(request.scope["headers"]):
        if name in (b"origin", b"referer") and (value + b"/").startswith(outer + b"/"):
            value = inner + value.removeprefix(outer)
        has_our_token = is_ours(value.decode("latin-1").rpartition(" ")[2])
        if not (name in _KEPT_OUT or name.startswith(_PROXY_NOTES) or has_our_token):
            headers.append((name.title(), value))
    if cookies := [pair for pair in request.cookies() if not _is_our_cookie(pair)]:
        headers.append((b"Cookie", "; ".join(cookies).encode("latin-1")))
    return headers + (_upgrade() if request.is_websocket else [(b"Connection", b"close")])


def outwards(request: Request, port: int, status: int, theirs: Iterable[tuple[bytes, bytes]]) -> Headers:
    given = _end_to_end(theirs)
    unsized = status in (101, 204) or any(name == b"transfer-encoding" for name, _ in given)
    dropped = _KEPT_IN | (_FRAMING if unsized else set())
    headers, caching = [], [b"private"]
    for name, value in given:
        if name == b"cache-control":
            parts = (part.strip() for part in value.split(b","))
            caching += [part for part in parts if part and not part.lower().startswith(_FOR_SHARED_CACHES)]
        elif name == b"set-cookie":
            pair, *attributes = value.split(b";")
            if not _is_our_cookie(pair.decode("latin-1")):
                kept = (each for each in attributes if each.partition(b"=")[0].strip().lower() != b"domain")
                headers.append((b"Set-Cookie", b";".join([pair, *kept]).strip()))
        elif name == b"location":
            inside = rb"(?i)^https?://(localhost|127\.0\.0\.1|0\.0\.0\.0|\[::1?\]):%d(?=[/?#]|$)" % port
            headers.append((b"Location", re.sub(inside, lambda _: request.origin.encode("latin-1"), value)))
        elif not (name in dropped or name.startswith(b"x-accel-") or name.endswith(b"cdn-cache-control")):
            headers.append((name.title(), value))
    if status == 101:
        return headers + _upgrade()
    return [*headers, (b"Cache-Control", b", ".join(caching)), *_ADDED]


def _upgrade() -> Headers:
    return [(b"Connection", b"Upgrade"), (b"Upgrade", b"websocket")]


def _end_to_end(headers: Iterable[tuple[bytes, bytes]]) -> Headers:
    given = list(headers)
    named = {
        each.strip() for name, value in given if name == b"connection" for each in value.lower().split(b",")
    }
    dropped = (_OF_ONE_HOP | named) - _FRAMING
    return [(name, value) for name, value in given if name not in dropped]


def _is_our_cookie(pair: str) -> bool:
    """A cookie without a name is sent back as its value alone, and so can pose as any other."""
    name = pair.lstrip("= \t").partition("=")[0].strip()
    return name in (COOKIE, f"__Host-{COOKIE}", settings.SESSION_COOKIE_NAME, settings.CSRF_COOKIE_NAME)
