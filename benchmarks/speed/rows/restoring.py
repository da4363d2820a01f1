"""Bringing memory back, up to the first command's result. Size: the memory that the session holds."""

import time
from collections.abc import Iterator

from benchmarks.speed.bench import Bench
from benchmarks.speed.figures import Figure, compared
from benchmarks.speed.product import Session
from benchmarks.speed.rows import small_session

ROUNDS = 10


def restore(bench: Bench) -> Iterator[Figure]:
    heap_mb = bench.size(small_session.HEAP_MB)
    session = small_session.ours(bench, heap_mb)
    snapshot = session.snapshot()["id"]
    runsc, original = small_session.bare(bench, heap_mb)
    runsc.checkpoint(original, image := bench.folder())
    runsc.remove(original)

    def until_answer(began: float, restored: Session) -> float:
        restored.answer()
        taken = time.perf_counter() - began
        assert restored.run(f"{small_session.IS_ALIVE} || true") == "alive\n", restored.get("/events")
        return taken

    def rewind() -> float:
        began = time.perf_counter()
        session.post("/rewind", snapshot=snapshot)
        return until_answer(began, session)

    def resume() -> float:
        session.post("/pause")
        bench.product.wait_until_quiet()
        return until_answer(time.perf_counter(), session)  # A command wakes it.

    def fork() -> float:
        began = time.perf_counter()
        child = Session(session.api, session.post("/fork", snapshot=snapshot)["results"][0])
        taken = until_answer(began, child)
        child.delete()
        return taken

    def bare() -> float:
        began = time.perf_counter()
        (sandbox := runsc.start(image)).answer()
        taken = time.perf_counter() - began
        assert sandbox.first_line_of(f"{small_session.IS_ALIVE} || echo") == b"alive\n"
        runsc.remove(sandbox)
        return taken

    *ours, theirs = bench.in_turns(ROUNDS, rewind, resume, fork, bare)
    for name, series in zip(("Rewind", "Resume", "Fork"), ours, strict=True):
        yield compared(f"{name} to the first command", series, "`runsc restore`", theirs, 2)
