"""What the rows of one run share. Each part starts when a row first asks for it."""

import tempfile
from collections.abc import Callable
from contextlib import ExitStack, closing
from functools import cached_property
from pathlib import Path
from typing import TypeVar

from benchmarks.speed.peers.runsc import Runsc
from benchmarks.speed.product import Product
from space_runtime.setup import default_cache, prepare
from space_runtime.setup.kit import Kit

T = TypeVar("T")

POOL = 2


class Bench(ExitStack):
    def __init__(self, scale: float, rounds: int | None) -> None:
        super().__init__()
        self.scale, self._rounds = scale, rounds
        self._scratch = Path(self.enter_context(tempfile.TemporaryDirectory(prefix="speed-")))
        self.row = self.enter_context(ExitStack())  # Closed after each row.

    @cached_property
    def product(self) -> Product:
        return self.enter_context(closing(Product(POOL)))

    @cached_property
    def kit(self) -> Kit:
        return prepare(default_cache(), None, print)

    @property
    def template(self) -> Path:
        """The base template's files, which the product has unpacked."""
        assert self.product and self.kit.template
        return next(self.kit.cache.glob(f"trees/*/{self.kit.template}"))

    def size(self, usual: int) -> int:
        return max(1, round(usual * self.scale))

    def rounds(self, usual: int) -> int:
        return self._rounds or usual

    def folder(self) -> Path:
        """It lasts until the row ends."""
        return Path(self.row.enter_context(tempfile.TemporaryDirectory(dir=self._scratch)))

    def runsc(self) -> Runsc:
        """It lasts until the row ends."""
        return self.row.enter_context(closing(Runsc(self.kit.runsc[0], self.template, self.folder())))

    def in_turns(self, rounds: int, *sides: Callable[[], T], product: Product | None = None) -> list[list[T]]:
        """Whatever else the machine does falls on all alike. What the product does after a reply doesn't."""
        results: list[list[T]] = [[] for _ in sides]
        for _ in range(self.rounds(rounds)):
            for side, found in zip(sides, results, strict=True):
                (product or self.product).wait_until_quiet()
                found.append(side())
        return results

    def tidy(self) -> None:
        self.row.close()
        if "product" in vars(self):
            self.product.delete_sessions()
