"""What set-up found and made, as handed to the node."""

import json
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Self

from space_runtime.setup.cache import write_atomically


@dataclass(frozen=True)
class Problem:
    what: str
    fix: str


class SetupError(Exception):
    """Something that this machine lacks, or a step that failed on it."""

    def __init__(self, what: str, fix: str) -> None:
        super().__init__(f"{what} {fix}")
        self.problem = Problem(what, fix)


@dataclass(frozen=True)
class Kit:
    """`template` and `interpreter` are trees in the public vault, and `recipe` says how they were made.

    `runsc` and `bwrap` are candidates, best first; only a real start shows which of them work.
    """

    cache: Path
    template: str | None = None
    interpreter: str | None = None
    runsc: list[Path] = field(default_factory=list)
    bwrap: list[Path] = field(default_factory=list)
    problems: list[Problem] = field(default_factory=list)
    recipe: str | None = None
    # For a node that can't add to the public vault. Otherwise it makes its own.
    guest: str | None = None
    # The folder with QEMU and a kernel, if the microvm backend is wanted.
    microvm: Path | None = None

    def save(self, path: Path) -> None:
        write_atomically(path, json.dumps(asdict(self), default=str, indent=2))

    @classmethod
    def load(cls, path: Path) -> Self:
        saved = json.loads(path.read_text())
        return cls(
            cache=Path(saved["cache"]),
            template=saved["template"],
            interpreter=saved["interpreter"],
            runsc=[Path(program) for program in saved["runsc"]],
            bwrap=[Path(program) for program in saved["bwrap"]],
            problems=[Problem(problem["what"], problem["fix"]) for problem in saved["problems"]],
            recipe=saved["recipe"],
            guest=saved.get("guest"),
            microvm=Path(saved["microvm"]) if saved.get("microvm") else None,
        )
