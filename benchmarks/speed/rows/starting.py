"""From nothing to a first result. Size: the sessions, and kernels or sandboxes, that already run."""

import time
from collections.abc import Iterator
from contextlib import closing

from benchmarks.speed.bench import Bench
from benchmarks.speed.figures import Figure, compared
from benchmarks.speed.peers.jupyter import Jupyter
from benchmarks.speed.product import Product

ROUNDS = 20
ALREADY_RUNNING = 2


def _first_command(product: Product, warm: list[bool]) -> float:
    began = time.perf_counter()
    (session := product.create()).answer()
    taken = time.perf_counter() - began
    warm.append(session.warm)
    session.delete()
    return taken


def warm(bench: Bench) -> Iterator[Figure]:
    jupyter = bench.row.enter_context(closing(Jupyter(bench.folder())))
    for _ in range(bench.size(ALREADY_RUNNING)):
        bench.product.create().answer()
        jupyter.new_kernel().cell("6 * 7")

    def new_kernel() -> float:
        began = time.perf_counter()
        kernel = jupyter.new_kernel()
        assert kernel.cell("6 * 7") == "42"
        taken = time.perf_counter() - began
        jupyter.end_kernel(kernel)
        return taken

    starts: list[bool] = []
    ours, theirs = bench.in_turns(ROUNDS, lambda: _first_command(bench.product, starts), new_kernel)
    yield compared("Create and first command, warm pool", ours, "Jupyter: new kernel", theirs, 0.1, starts)


def cold(bench: Bench) -> Iterator[Figure]:
    product = bench.row.enter_context(closing(Product(pool=0)))
    runsc = bench.runsc()
    for _ in range(bench.size(ALREADY_RUNNING)):
        product.create().answer()
        runsc.start().answer()

    def run() -> float:
        began = time.perf_counter()
        (sandbox := runsc.start()).answer()
        taken = time.perf_counter() - began
        runsc.remove(sandbox)
        return taken

    starts: list[bool] = []
    ours, theirs = bench.in_turns(ROUNDS, lambda: _first_command(product, starts), run, product=product)
    yield compared("Create and first command, empty pool", ours, "`runsc run`", theirs, 1.5, starts)
