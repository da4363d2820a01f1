"""What isolation costs. Size: the repository's files, and for the others how often the work is done.

Outside, the template's own programs run on the host's kernel and disk: bubblewrap only changes the root.
"""

import subprocess
from collections.abc import Iterator
from pathlib import Path

from benchmarks.speed.bench import Bench
from benchmarks.speed.figures import Figure, compared, timed
from benchmarks.speed.peers.mirror import Mirror
from benchmarks.speed.projects import Project
from tests.support.tools import npm_tool, wheels

ROUNDS = 3
PANDAS = "pandas==3.1.2"
NPM_PACKAGES = ("eslint@8.57.1", "express@4.21.2", "typescript@5.6.3")
TESTED = ("networkx==3.4.2", "pytest==9.2.0")
REPOSITORY_FILES = 5000

_PIP = "pip install -q --no-cache-dir --no-index --trusted-host $HOST --find-links http://$HOST/wheels/"


def _outside(bench: Bench, home: Path, env: dict[str, str], command: str) -> None:
    places = ["--ro-bind", bench.template, "/", "--bind", home, "/home/user", "--chdir", "/home/user"]
    places += ["--dev", "/dev", "--proc", "/proc", "--tmpfs", "/tmp"]
    env = env | {"HOME": "/home/user", "PATH": "/usr/local/bin:/usr/bin", "LANG": "C.UTF-8"}
    done = subprocess.run(
        [bench.kit.bwrap[0], *places, "bash", "-c", command], env=env, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stdout[-2000:] + done.stderr[-2000:]


def _compare(bench: Bench, mirror: Mirror, name: str, work: str, times: int, first: str = "true") -> Figure:
    """Each round has a new session and a new home. `first` is not timed."""
    command = f"set -e; for n in $(seq {times}); do mkdir ~/$n; cd ~/$n; {work}; done"

    def inside() -> float:
        session = bench.product.create(env={"HOST": mirror.place}, egress={"allow": [mirror.place]})
        session.run(first)
        bench.product.wait_until_quiet()
        taken = timed(session.run, command, timeout=1800)
        session.delete()
        return taken

    def outside() -> float:
        home, env = bench.folder(), {"HOST": f"127.0.0.1:{mirror.port}"}
        _outside(bench, home, env, first)
        return timed(_outside, bench, home, env, command)

    ours, theirs = bench.in_turns(ROUNDS if bench.scale <= 1 else 1, inside, outside)
    return compared(name if times == 1 else f"{name}, {times} times", ours, "Outside", theirs)


def _wheels(bench: Bench, *packages: str) -> Mirror:
    python = (bench.template / "usr/bin/python3").readlink().name.removeprefix("python")
    (mirror := bench.row.enter_context(Mirror())).add_wheels(wheels(python, *packages))
    return mirror


def pip(bench: Bench) -> Iterator[Figure]:
    work = f"PYTHONUSERBASE=$PWD {_PIP} --user --break-system-packages pandas"
    yield _compare(bench, _wheels(bench, PANDAS), "`pip install pandas`", work, bench.size(1))


def npm(bench: Bench) -> Iterator[Figure]:
    (mirror := bench.row.enter_context(Mirror())).add_npm_packages(npm_tool(*NPM_PACKAGES))
    options = "--no-audit --no-fund --no-update-notifier --cache .cache --registry http://$HOST/npm/"
    work = f"npm install --prefix . {options} {' '.join(NPM_PACKAGES)}"
    yield _compare(bench, mirror, "`npm install` of ESLint, Express and TypeScript", work, bench.size(1))


def git(bench: Bench) -> Iterator[Figure]:
    count = bench.size(REPOSITORY_FILES)
    (mirror := bench.row.enter_context(Mirror())).add_repository(Project(count).write(bench.folder()))
    yield _compare(
        bench, mirror, f"`git clone` of {count:,} files", "git clone -q http://$HOST/project.git", 1
    )


def tests(bench: Bench) -> Iterator[Figure]:
    install = f"{_PIP} --target ~/packages networkx pytest"
    work = "PYTHONPATH=~/packages python3 -m pytest -q --pyargs networkx.classes"
    name = "pytest on NetworkX's graph classes"
    yield _compare(bench, _wheels(bench, *TESTED), name, work, bench.size(1), install)
