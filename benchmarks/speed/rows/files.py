"""Sessions with many files. Size: the files of the larger project."""

import shutil
import time
from collections.abc import Iterator
from functools import partial

from benchmarks.speed.bench import Bench
from benchmarks.speed.figures import Figure, compared, spread, timed
from benchmarks.speed.peers.restic import Restic
from benchmarks.speed.product import Session
from benchmarks.speed.projects import FILE_THAT_CHANGES, Project
from benchmarks.speed.rows import small_session

FEW, MANY = 500, 50_000
ROUNDS, FIRST_SNAPSHOTS = 10, 3
CHANGE = f"echo $RANDOM >> /home/user/project/{FILE_THAT_CHANGES}"


def _fill(bench: Bench, session: Session, project: Project) -> Session:
    session.unpack(archive := project.pack(bench.folder() / "project.tar"), "project")
    archive.unlink()
    return session


def _saved_session(bench: Bench, project: Project) -> Session:
    (session := _fill(bench, small_session.ours(bench), project)).snapshot()
    return session


def snapshot(bench: Bench) -> Iterator[Figure]:
    count = bench.size(MANY)
    firsts: list[list[float]] = [[], []]
    folder, session = bench.folder() / "project", None
    for _ in range(bench.rounds(FIRST_SNAPSHOTS) if count <= MANY else 1):
        if session:
            session.delete()
            shutil.rmtree(folder)
        (project := Project(count)).write(folder)
        # With automatic snapshots, the upload would already have been saved.
        session = _fill(bench, bench.product.create(snapshot_interval=0), project)
        restic = Restic(bench.folder())
        sides = partial(session.snapshot, memory=False), partial(restic.back_up, folder)
        for side, series in zip(sides, firsts, strict=True):
            bench.product.wait_until_quiet()
            series.append(timed(side))
    yield compared(f"First snapshot of {count:,} files", firsts[0], "restic", firsts[1], 0.5)

    def ours() -> float:
        session.run(CHANGE)
        return timed(sides[0])

    def theirs() -> float:
        with (folder / FILE_THAT_CHANGES).open("a") as file:
            file.write("changed\n")
        return timed(sides[1])

    later = bench.in_turns(ROUNDS // 2, ours, theirs)
    yield compared("The next, after a one-file change", later[0], "restic", later[1], 0.05)


def project(bench: Bench) -> Iterator[Figure]:
    """Stalls and rewinds share their sessions, since filling one takes far longer than either."""
    projects = Project(FEW), Project(bench.size(MANY))
    few, many = sessions = [_saved_session(bench, each) for each in projects]
    for session, each in zip(sessions, projects, strict=True):
        yield from _stall(bench, session, each)
    yield _rewind(bench, many, few)


def _stall(bench: Bench, session: Session, project: Project) -> Iterator[Figure]:
    runsc, sandbox = small_session.bare(bench)
    project.write(runsc.project / "project")
    calls = []

    def ours() -> float:
        session.run(CHANGE)
        began = time.perf_counter()
        made = session.snapshot()
        calls.append(time.perf_counter() - began)
        return float(made["stall_ms"]) / 1000

    def theirs() -> float:
        assert sandbox.first_line_of(f"{CHANGE}; echo $?") == b"0\n"
        return timed(runsc.checkpoint, sandbox, bench.folder())

    stalls, bare = bench.in_turns(ROUNDS, ours, theirs)
    runsc.close()  # It would use the CPU even while idle.
    yield compared(f"A snapshot's stall, {project.count:,} files", stalls, "`runsc checkpoint`", bare, 1.5)
    yield Figure("The whole call, until that snapshot is durable", spread(calls))


def _rewind(bench: Bench, *sessions: Session) -> Figure:
    read = f"cat project/{FILE_THAT_CHANGES}"

    def over_a_change(session: Session, snapshot: str, original: str) -> float:
        session.run(CHANGE)
        bench.product.wait_until_quiet()
        began = time.perf_counter()
        session.post("/rewind", snapshot=snapshot)
        assert session.run(read) == original
        return time.perf_counter() - began

    sides = [partial(over_a_change, each, each.snapshot()["id"], each.run(read)) for each in sessions]
    many, few = bench.in_turns(ROUNDS, *sides)
    work = f"Rewind over a one-file change in {bench.size(MANY):,} files"
    return compared(work, many, f"The same in {FEW}", few, 1.5)
