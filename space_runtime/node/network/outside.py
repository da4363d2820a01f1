"""What all of a node's gateways share."""

from dataclasses import dataclass, field

from space_runtime.node.gateway import Upstream
from space_runtime.node.link import PortalLink
from space_runtime.node.registries import Registries


@dataclass
class Outside:
    portal: PortalLink
    upstream: Upstream
    registries: Registries = field(default_factory=Registries)

    def offer(self, registries: Registries) -> None:
        self.registries, self.upstream.registries = registries, tuple(registries.allowed)
