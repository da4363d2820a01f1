"""The operator's settings for pods."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Self

from space_runtime.node.backends.base import BackendError

PREFIX = "SPACE_KUBERNETES_"

_NAMESPACE = r"[a-z0-9]([a-z0-9-]{0,61}[a-z0-9])?"
_OPTIONAL_NAME = r"([a-z0-9]([a-z0-9.-]{0,251}[a-z0-9])?)?"
_REPOSITORY = r"(https?://)?[A-Za-z0-9.-]+(:\d{1,5})?(/[a-z0-9]+([._-]+[a-z0-9]+)*)+"
_SECONDS = r"([1-9]\d{0,7})?"


@dataclass(frozen=True)
class Settings:
    namespace: str
    repository: str
    login: str = field(repr=False)
    pull_secret: str
    runtime_class: str
    start_seconds: int
    orphan_seconds: int

    @classmethod
    def read(cls, environ: Mapping[str, str]) -> Self:
        def get(name: str, pattern: str, what: str) -> str:
            if not re.fullmatch(pattern, value := environ.get(PREFIX + name, "").strip()):
                raise BackendError(f"{PREFIX}{name} must be {what}.")
            return value

        return cls(
            namespace=get("NAMESPACE", _NAMESPACE, "the name of the namespace for sandboxes"),
            repository=get(
                "IMAGE_REPOSITORY", _REPOSITORY, "like registry.example.com/team/name, with no tag"
            ),
            login=get("REGISTRY_LOGIN", r"([^:]+:.+)?", "USER:PASSWORD"),
            pull_secret=get("PULL_SECRET", _OPTIONAL_NAME, "the name of a Secret"),
            runtime_class=get("RUNTIME_CLASS", _OPTIONAL_NAME, "the name of a RuntimeClass"),
            start_seconds=int(get("START_SECONDS", _SECONDS, "a number of seconds") or 300),
            orphan_seconds=int(get("ORPHAN_SECONDS", _SECONDS, "a number of seconds") or 86_400),
        )
