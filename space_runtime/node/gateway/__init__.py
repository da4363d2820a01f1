"""A sandbox's one way out: a proxy that checks each request and adds credentials (docs/gateway.md)."""

from space_runtime.node.gateway.gateway import Gateway
from space_runtime.node.gateway.owner import INTERNAL_HOST, Owner
from space_runtime.node.gateway.registries import Registry
from space_runtime.node.gateway.upstream import Upstream

__all__ = ["INTERNAL_HOST", "Gateway", "Owner", "Registry", "Upstream"]
