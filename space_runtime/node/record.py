"""What the node writes down about a session, so that the next node can take over after a crash."""

import json
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Literal, Self

from space_runtime.node.backends.base import Sandbox
from space_runtime.node.cgroups import Cgroup
from space_runtime.node.limits import Limits
from space_runtime.setup.cache import write_atomically

FORMAT = 1

State = Literal["starting", "running", "frozen", "stopped"]


@dataclass
class Record:
    epoch: int
    backend: str
    template: str
    limits: Limits
    state: State = "starting"
    # False while the layer is being made from the store or removed: the store then has the truth.
    owns_files: bool = False
    reason: str | None = None
    processes_lost: str | None = None
    interpreter: str = ""
    guest: str = ""
    sandbox: Sandbox | None = None
    running_since: float = 0
    format: int = field(default=FORMAT)

    def save(self, folder: Path) -> None:
        write_atomically(folder / "record.json", json.dumps(asdict(self)))

    @classmethod
    def load(cls, folder: Path) -> Self | None:
        try:
            saved = json.loads((folder / "record.json").read_text())
        except FileNotFoundError:
            return None
        if saved["format"] > FORMAT:
            raise ValueError("It was written by a newer version of Space Portal.")
        if sandbox := saved["sandbox"]:
            saved["sandbox"] = Sandbox(**{**sandbox, "cgroup": Cgroup(**sandbox["cgroup"])})
        return cls(**{**saved, "limits": Limits(**saved["limits"])})
