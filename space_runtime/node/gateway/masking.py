"""Secrets in replies become as many asterisks, so that no length changes."""

import html
import json
import re
from base64 import b64encode
from collections.abc import Iterable, Iterator
from functools import cached_property
from urllib.parse import quote, quote_plus

from space_runtime.node.gateway.refusals import Headers

# Anything shorter would match by chance, and spoil ordinary replies.
MIN_SECRET_BYTES = 4
_MIN_BASE64_BYTES = 8
_UNESCAPED = re.compile(rb"[A-Za-z0-9]{12,}")
_PERCENT = re.compile(r"%[0-9A-F]{2}")
_UNICODE_ESCAPE = re.compile(r"(?<=\\u)[0-9a-f]{4}")


class Secrets:
    """The forms to look for. None holds a line end, so a stream never has to wait at one."""

    def __init__(self, secrets: Iterable[bytes] = ()) -> None:
        self._secrets = {secret for secret in secrets if len(secret) >= MIN_SECRET_BYTES}

    def __bool__(self) -> bool:
        return bool(self._secrets)

    @cached_property
    def forms(self) -> set[bytes]:
        lines = (line for secret in self._secrets for form in _forms(secret) for line in form.splitlines())
        return {line for line in lines if len(line) >= MIN_SECRET_BYTES}

    @cached_property
    def longest(self) -> int:
        return max(map(len, self.forms), default=0)

    @cached_property
    def _by_core(self) -> dict[bytes, list[bytes]]:
        """Most forms share a stretch that no encoder changes, so one search for that rules them all out."""
        groups: dict[bytes, list[bytes]] = {}
        for form in sorted(self.forms, key=len):
            own = max(_UNESCAPED.findall(form), key=len, default=form)
            groups.setdefault(next((core for core in groups if core in form), own), []).append(form)
        return groups

    def spans(self, data: bytes) -> Iterator[tuple[int, int]]:
        for form in (form for core, forms in self._by_core.items() if core in data for form in forms):
            at = -1
            while (at := data.find(form, at + 1)) >= 0:
                yield at, at + len(form)

    def mask(self, data: bytes) -> bytes:
        return _starred(data, list(self.spans(data)))

    def mask_headers(self, headers: Headers) -> Headers:
        if not any(self.spans(b"\n".join(part for header in headers for part in header))):
            return headers
        return [(self.mask(name), self.mask(value)) for name, value in headers]


class Masker:
    """For a body that comes in pieces.

    How much `feed` keeps back depends on line ends alone. Were it only what begins a secret, the size of
    each piece would tell a client that chose the body whether it had guessed the next character.
    """

    def __init__(self, secrets: Secrets) -> None:
        self._secrets = secrets
        self._held = b""
        self._covered = 0  # So much of what is held belongs to a secret whose start has gone out masked.
        self.found = False

    def feed(self, piece: bytes) -> bytes:
        if not self._secrets.forms:
            return piece
        data = self._held + piece
        earliest = max(0, len(data) - self._secrets.longest + 1)
        return self._release(data, max(earliest, data.rfind(b"\n", earliest) + 1))

    def finish(self) -> bytes:
        return self._release(self._held, len(self._held))

    def _release(self, data: bytes, cut: int) -> bytes:
        spans = [span for span in self._secrets.spans(data) if span[0] < cut]
        if self._covered:
            spans.append((0, self._covered))
        self.found |= bool(spans)
        self._held, self._covered = data[cut:], max([cut, *(end for _, end in spans)]) - cut
        return _starred(data, spans)[:cut]


def _starred(data: bytes, spans: list[tuple[int, int]]) -> bytes:
    if not spans:
        return data
    masked = bytearray(data)
    for start, end in spans:
        masked[start:end] = b"*" * (end - start)
    return bytes(masked)


def _forms(secret: bytes) -> set[bytes]:
    texts = {secret.decode(errors="replace"), *_in_base64(secret)}
    # A header's bytes are often read as Latin-1 before they are echoed.
    texts.add(secret.decode("latin-1"))
    escaped = {form for text in texts for form in _escaped(text)}
    return {secret, secret.hex().encode(), *(form.encode() for form in escaped)}


def _in_base64(secret: bytes) -> Iterator[str]:
    """Alone, and at each of the three places in which it can lie inside something longer."""
    inside = [
        b64encode(bytes(shift) + secret)[(shift * 8 + 5) // 6 : (shift + len(secret)) * 8 // 6]
        for shift in range(3)
    ]
    for form in [b64encode(secret), *inside]:
        if len(form) >= _MIN_BASE64_BYTES:
            yield form.decode()
            yield form.decode().replace("+", "-").replace("/", "_")


def _escaped(text: str) -> set[str]:
    """As the common encoders of URLs, JSON and HTML write it."""
    if text.isascii() and text.replace("_", "").replace("-", "").isalnum():
        return {text}
    in_urls = {quote(text), quote(text, safe=""), quote(text, safe="!*'()"), quote_plus(text)}
    in_urls |= {_PERCENT.sub(lambda found: found[0].lower(), form) for form in in_urls}
    in_urls.add(quote(quote(text, safe="")))
    in_json = {json.dumps(text)[1:-1], json.dumps(text, ensure_ascii=False)[1:-1]}
    for form in list(in_json):
        in_json.add(form.replace("/", "\\/"))
        in_json.add(json.dumps(form)[1:-1])
        for special in ("<>&", "<>&='", "<>&+'"):  # Go, Gson and .NET
            safer = form.translate({ord(each): f"\\u{ord(each):04x}" for each in special})
            in_json |= {safer, _UNICODE_ESCAPE.sub(lambda found: found[0].upper(), safer)}
    in_html = {
        html.escape(text),
        html.escape(text, quote=False),
        html.escape(text).replace("&#x27;", "&#39;"),
    }
    return {text, *in_urls, *in_json, *in_html}
