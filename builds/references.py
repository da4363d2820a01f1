"""An image's name, as people type it."""

import re
from dataclasses import dataclass
from typing import Self

from django.conf import settings

from tenants import outbound
from tenants.errors import Invalid

_NAME = re.compile(
    r"(?P<repository>[a-z0-9][a-z0-9._-]*(/[a-z0-9][a-z0-9._-]*)*)"
    r"(:(?P<tag>\w[\w.-]{0,127}))?(@(?P<digest>sha256:[0-9a-f]{64}))?",
    re.ASCII,
)
_EXAMPLE = "such as registry.example.com/team/app:1.0"


@dataclass(frozen=True)
class Reference:
    origin: str
    repository: str
    version: str  # A tag or a digest.

    @classmethod
    def parse(cls, text: str) -> Self:
        scheme, text = _split_scheme(text.strip().removeprefix("docker pull ").strip())
        host, slash, rest = text.partition("/")
        if not (slash and re.search(r"[.:]|^localhost$", host)):
            if not settings.SPACE_IMAGE_REGISTRY:
                raise Invalid(f"image: Put its registry in front, {_EXAMPLE}.", field="image")
            scheme, registry = _split_scheme(settings.SPACE_IMAGE_REGISTRY)
            host, _, rest = f"{registry}/{'' if slash else 'library/'}{text}".partition("/")
        if not (name := _NAME.fullmatch(rest)) or re.search(r"[?#\\]", host):
            raise Invalid(f"image: Give a name {_EXAMPLE}.", field="image")
        origin = outbound.check_url(f"{scheme}://{host.lower()}", field="image")
        return cls(origin, name["repository"], name["digest"] or name["tag"] or "latest")

    def __str__(self) -> str:
        mark = "@" if ":" in self.version else ":"
        return f"{self.origin.removeprefix('https://')}/{self.repository}{mark}{self.version}"


def _split_scheme(text: str) -> tuple[str, str]:
    scheme, _, rest = text.rpartition("://")
    return "http" if scheme.lower() == "http" else "https", rest
