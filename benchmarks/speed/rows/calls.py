"""Small calls to a running session, one straight after another. Size: how many are made."""

import json
from collections.abc import Callable, Iterator
from contextlib import closing, suppress
from functools import partial
from itertools import chain, count, cycle

from websockets.sync.client import ClientConnection

from benchmarks.speed.bench import Bench
from benchmarks.speed.figures import Figure, compared, spread, timed
from benchmarks.speed.peers.jupyter import Jupyter

TURNS = 10
CALLS_IN_A_TURN = 20


def _series(bench: Bench, *calls: Callable[[], object]) -> list[list[float]]:
    """In runs, so that a call which has to wait for the work after the last one shows it."""

    def run_of(call: Callable[[], object]) -> list[float]:
        return [timed(call) for _ in range(bench.size(CALLS_IN_A_TURN))]

    for call in calls:
        call()
    return [list(chain(*runs)) for runs in bench.in_turns(TURNS, *(partial(run_of, call) for call in calls))]


def _counting(run_cell: Callable[[str], str | None]) -> Callable[[], None]:
    run_cell("x = 0")
    expected = count(1)

    def call() -> None:
        assert run_cell("x += 1\nx") == str(next(expected))

    return call


def cell(bench: Bench) -> Iterator[Figure]:
    kernel = bench.row.enter_context(closing(Jupyter(bench.folder()))).new_kernel()
    ours, theirs = _series(bench, _counting(bench.product.create().cell), _counting(kernel.cell))
    yield compared("A Python cell", ours, "Jupyter: the same cell", theirs, 0.33)


def command(bench: Bench) -> Iterator[Figure]:
    session = bench.product.create()
    sandbox = bench.runsc().start()

    def bare() -> None:
        assert sandbox.first_line_of("LANG=C.UTF-8 bash -c 'echo $((6 * 7))'") == b"42\n"

    reading, writing, floor = _series(bench, session.answer, lambda: session.run("echo line >> notes"), bare)
    yield compared("A command", reading, "`bash -c` in bare gVisor", floor)
    yield Figure("A command that changes a file, and so takes a snapshot", spread(writing))


def _typing(socket: ClientConnection, encode: Callable[[str], str | bytes]) -> Callable[[], None]:
    with suppress(TimeoutError):
        while True:
            socket.recv(1)  # The prompt.
    keys = cycle("x\x7f")  # Each is rubbed out again, so that the line stays short.

    def press() -> None:
        socket.send(encode(next(keys)))
        socket.recv(30)

    return press


def echo(bench: Bench) -> Iterator[Figure]:
    jupyter = bench.row.enter_context(closing(Jupyter(bench.folder())))
    ours, theirs = _series(
        bench,
        _typing(bench.row.enter_context(bench.product.create().terminal()), str.encode),
        _typing(bench.row.enter_context(jupyter.terminal()), lambda key: json.dumps(["stdin", key])),
    )
    yield compared("Terminal echo", ours, "Jupyter: its terminal", theirs, 8)
