"""A secret could be fetched in slices too small to recognise. So more is fetched, masked and trimmed."""

import re
from dataclasses import dataclass
from typing import Self

from space_runtime.node.gateway.refusals import Headers, unmaskable
from space_runtime.node.gateway.requests import Request, value_of, with_header

_ASKED = re.compile(rb"bytes=([0-9]{0,19})-([0-9]{0,19})", re.I)
_GIVEN = re.compile(rb"bytes ([0-9]{1,20})-([0-9]{1,20})/([0-9]{1,20}|\*)", re.I)
# Azure's name for it wins where both are sent.
_NAMES = (b"x-ms-range", b"Range")
# Enough for every form of most secrets, and the same for all of them, so that it tells nothing.
_MARGIN_STEP = 1024


@dataclass
class Slice:
    """Without `first` it is the final `last` bytes."""

    first: int | None
    last: int | None
    _skip: int = 0
    _left: int = 0

    @classmethod
    def widen(cls, request: Request, longest: int) -> Self | None:
        """Several ranges at once are dropped, as any server may do: the reply is then the whole."""
        name = next((name for name in _NAMES if request.get(name) is not None), None)
        asked = _ASKED.fullmatch(request.get(name) or b"") if name else None
        for other in (*_NAMES, b"Request-Range"):
            if other != name and request.get(other) is not None:
                request.put(other, None)
        if name is None:
            return None
        first, last = (int(part) if part else None for part in asked.groups()) if asked else (None, None)
        if (first is None and last is None) or (first is not None and last is not None and first > last):
            request.put(name, None)
            return None
        margin = (longest // _MARGIN_STEP + 1) * _MARGIN_STEP
        start, end = "" if first is None else max(0, first - margin), "" if last is None else last + margin
        request.put(name, f"bytes={start}-{end}".encode())
        request.put(b"Accept-Encoding", b"identity")
        return cls(first, last)

    def narrow(self, headers: Headers) -> tuple[int, Headers]:
        """The status and headers that the client's own range would have got in place of this 206."""
        if not (given := _GIVEN.fullmatch(value_of(headers, b"content-range") or b"")):
            raise unmaskable("it is not the range that was asked for")
        start, end = int(given[1]), int(given[2])
        if self.first is None:
            first, last = max(start, end + 1 - (self.last or 0)), end
        else:
            first, last = max(start, self.first), end if self.last is None else min(end, self.last)
        self._skip, self._left = first - start, max(0, last + 1 - first)
        span = b"%d-%d" % (first, last) if self._left else b"*"
        headers = with_header(headers, b"Content-Range", b"bytes %s/%s" % (span, given[3]))
        headers = with_header(headers, b"Transfer-Encoding", None)
        return 206 if self._left else 416, with_header(headers, b"Content-Length", b"%d" % self._left)

    def trim(self, data: bytes) -> bytes:
        kept = data[self._skip : self._skip + self._left]
        self._skip, self._left = max(0, self._skip - len(data)), self._left - len(kept)
        return kept
