"""Package registries: the operator's hosts, which a sandbox may read from and not publish to."""

import re
from dataclasses import dataclass, field
from functools import cached_property
from itertools import takewhile
from urllib.parse import urlsplit

from space_runtime.egress import Place, Rule, normal_host

# npm and its kin post the names of what they install, to hear of known flaws.
_AUDIT = re.compile(r"(/[\w@~-][\w.@~-]*)*/-/npm/v1/security/(advisories/bulk|audits|audits/quick)", re.A)


@dataclass(frozen=True)
class Registry:
    """Of `url` the scheme, host and port count. No `paths` means the whole host.

    `authorization` is the value of that header, such as `Basic ...`. It is added here and masked in replies.
    """

    url: str
    authorization: str = field(default="", repr=False)
    paths: tuple[str, ...] = ()

    @cached_property
    def tls(self) -> bool:
        return urlsplit(self.url).scheme == "https"

    @cached_property
    def place(self) -> Place:
        parts = urlsplit(self.url)
        return Place(normal_host(parts.hostname or ""), parts.port or (443 if self.tls else 80))

    def allows_request(self, host: str, port: int, method: str, target: str) -> bool:
        reads = method in ("GET", "HEAD") or (method == "POST" and _AUDIT.fullmatch(target) is not None)
        return reads and Rule(self.place, paths=self.paths).allows_request(host, port, method, target)

    def closeness(self, path: str) -> tuple[int, bool]:
        alike = map(str.__eq__, urlsplit(self.url).path.split("/"), path.split("/"))
        return sum(takewhile(bool, alike)), bool(self.authorization)
