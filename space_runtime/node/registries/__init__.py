"""Which package registries a sandbox may read. Only the operator's side has a say in that."""

from space_runtime.node.registries.defaults import Defaults
from space_runtime.node.registries.found import Registries
from space_runtime.node.registries.learning import SETTING, is_switched_off, learn

__all__ = ["SETTING", "Defaults", "Registries", "is_switched_off", "learn"]
