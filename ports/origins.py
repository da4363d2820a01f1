"""Each port of each session has an origin of its own: `PORT-ID.DOMAIN`."""

import re
from dataclasses import dataclass
from typing import Self
from urllib.parse import urlsplit
from uuid import UUID

from django.conf import settings

from ports.limits import MAX_PORT

# The portal answers below this path itself, and never passes it to a sandbox.
OWN_PATH = "/.space-preview"
ENTER_PATH = f"{OWN_PATH}/enter"
SHARE_PATH = f"{OWN_PATH}/share"

_LABEL = re.compile(r"([1-9][0-9]{0,4})-([0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12})")


@dataclass(frozen=True)
class Preview:
    session_id: UUID
    port: int

    @classmethod
    def at(cls, host: str) -> Self | None:
        match = _LABEL.fullmatch(_name(host).removesuffix(f".{_domain()}"))
        return cls(UUID(match[2]), int(match[1])) if match and int(match[1]) <= MAX_PORT else None

    @property
    def origin(self) -> str:
        base = urlsplit(settings.SPACE_PREVIEW_URL)
        return f"{base.scheme}://{self.port}-{self.session_id}.{base.netloc}"


def is_preview_host(host: str) -> bool:
    """Every name in the domain, well-formed or not, unless it is the portal's own."""
    name = _name(host)
    return name.endswith(f".{_domain()}") and name != urlsplit(settings.SPACE_PUBLIC_URL).hostname


def is_secure() -> bool:
    return settings.SPACE_PREVIEW_URL.startswith("https:")


def is_local() -> bool:
    return _domain() == "localhost"


def local_path(wanted: str) -> str:
    """Where to go within a preview. What would lead elsewhere becomes its front page."""
    return wanted if re.fullmatch(r"/(?![/\\])[!-~]*", wanted) and not wanted.startswith(OWN_PATH) else "/"


def _domain() -> str:
    return urlsplit(settings.SPACE_PREVIEW_URL).hostname or ""


def _name(host: str) -> str:
    return host.lower().partition(":")[0].removesuffix(".")
