"""The registries of a node: what the gateway lets through, and what a sandbox's tools are told."""

from dataclasses import dataclass, field

from space_runtime.egress.hosts import WEB_PORTS
from space_runtime.node.gateway import Registry
from space_runtime.setup.kit import Problem
from space_runtime.setup.sources import Source


@dataclass
class Registries:
    """Only `allowed` holds passwords. A tool with nothing listed keeps its own default."""

    allowed: list[Registry] = field(default_factory=list)
    # The main index, then the extra ones.
    pip: list[str] = field(default_factory=list)
    uv: list[str] = field(default_factory=list)
    # By scope, such as `@team`. The main one has none.
    npm: dict[str, str] = field(default_factory=dict)
    # For sandboxes of that release. `{keys}` in an option stands for the folder that holds `apt_keys`.
    release: str = ""
    apt: list[Source] = field(default_factory=list)
    apt_keys: dict[str, bytes] = field(default_factory=dict)
    problems: list[Problem] = field(default_factory=list)

    @property
    def hosts(self) -> list[str]:
        places = (registry.place for registry in self.allowed)
        return sorted({place.host if place.port in WEB_PORTS else str(place) for place in places})
