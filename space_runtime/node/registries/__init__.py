"""Which package registries a sandbox may read. Only the operator's side has a say in that."""

from space_runtime.node.registries.found import Registries

__all__ = ["Registries"]
