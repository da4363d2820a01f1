"""One rule: a place, and optionally which requests may go there."""

import re
from dataclasses import dataclass
from fnmatch import fnmatchcase
from functools import lru_cache
from typing import Any, Literal, Self
from urllib.parse import unquote

from space_runtime.egress.hosts import WEB_PORTS, Place

# `web` is HTTP, read and checked request by request. `tcp` is passed on unread.
# `auto` is web, and on one host's named port other than 80 and 443 also whatever is neither HTTP nor TLS.
Protocol = Literal["auto", "web", "tcp"]

# Some servers decode a path more than once.
_MOST_DECODINGS = 3
# A longer path matches no rule that has paths, since a sandbox could keep the node busy with it.
MAX_PATH_BYTES = 8192
MAX_SEGMENTS = 256
_SEGMENT_END = re.compile("[;?#]")


@dataclass(frozen=True)
class Rule:
    """No methods, or no paths, means any. A path covers all below it; `*` stands for part of a segment."""

    place: Place
    methods: tuple[str, ...] = ()
    paths: tuple[str, ...] = ()
    protocol: Protocol = "auto"

    @classmethod
    def from_message(cls, message: dict[str, Any]) -> Self:
        place = Place(message["host"], message["port"])
        return cls(place, tuple(message["methods"]), tuple(message["paths"]), message["protocol"])

    def as_message(self) -> dict[str, Any]:
        where = {"host": self.place.host, "port": self.place.port, "protocol": self.protocol}
        return {**where, "methods": list(self.methods), "paths": list(self.paths)}

    def allows_request(self, host: str, port: int, method: str, target: str) -> bool:
        """`target` is the path and query as they are on the wire."""
        if not self.place.covers(host, port) or (self.methods and method not in self.methods):
            return False
        if not self.paths:
            return True
        readings = _readings(target.partition("?")[0])
        return bool(readings) and any(all(_is_below(each, path) for each in readings) for path in self.paths)

    def allows_tcp(self, host: str, port: int) -> bool:
        place = self.place
        if place.port is None or self.methods or self.paths or not place.covers(host, port):
            return False
        if self.protocol == "auto":
            return not place.is_wildcard and port not in WEB_PORTS
        return self.protocol == "tcp"


@lru_cache(maxsize=16)  # Each rule asks about the same one.
def _readings(path: str) -> list[list[str]]:
    """The ways in which a server may split this path. None at all if one of them could climb out."""
    if not path.startswith("/") or "#" in path or len(path) > MAX_PATH_BYTES:
        return []
    readings = [[unquote(segment) for segment in path.split("/")[1:]]]
    for _ in range(_MOST_DECODINGS):
        path = unquote(path).replace("\\", "/")
        readings.append(path.split("/")[1:])
        if len(readings[-1]) > MAX_SEGMENTS:
            return []
    bare = (_SEGMENT_END.split(segment, 1)[0].strip() for reading in readings for segment in reading)
    if unquote(path) != path or "\0" in path or any(segment in (".", "..") for segment in bare):
        return []
    return readings


def _is_below(segments: list[str], path: str) -> bool:
    wanted = [unquote(segment) for segment in path.strip("/").split("/") if segment]
    return len(segments) >= len(wanted) and all(map(_fits, segments, wanted))


def _fits(segment: str, pattern: str) -> bool:
    return bool(segment) and fnmatchcase(segment, pattern.replace("[", "[[]").replace("?", "[?]"))
