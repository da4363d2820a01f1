from collections.abc import Iterable, Mapping
from typing import Self

from space_runtime.node.gateway.registries import Registry


class Upstream:
    @classmethod
    def from_environment(cls, environment: Mapping[str, str], registries: Iterable[Registry] = ()) -> Self:
        return cls()
