"""Gets this machine ready to run sandboxes: helper programs, the base template and the guest's Python."""

from typing import TYPE_CHECKING

from space_runtime.setup.cache import default_cache
from space_runtime.setup.kit import Kit, Problem

__all__ = ["Kit", "Problem", "default_cache", "prepare"]

if TYPE_CHECKING:
    from space_runtime.setup.preparation import prepare
else:

    def __getattr__(name: str) -> object:
        # The launcher imports this package before the store's libraries are installed.
        if name != "prepare":
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        from space_runtime.setup.preparation import prepare

        return prepare
