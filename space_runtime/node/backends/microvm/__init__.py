"""A virtual machine for each sandbox. All that is particular to QEMU is in `qemu`."""

from space_runtime.node.backends.microvm.backend import MicroVM

__all__ = ["MicroVM"]
