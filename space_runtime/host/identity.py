"""Which user ids a sandbox can have on this machine."""

import os
import pwd
import shutil
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

SANDBOX_IDS = 65536

IdMode = Literal["root", "subordinate", "single"]


@dataclass(frozen=True)
class Identity:
    """`root` and `subordinate` give a sandbox all its ids. With `single`, everyone in it is id 0."""

    mode: IdMode
    first_uid: int = 0
    first_gid: int = 0

    @property
    def label(self) -> str:
        """Folders that were written under one label have the wrong owners under another."""
        if self.mode == "subordinate":
            return f"subordinate-{os.getuid()}-{self.first_uid}-{self.first_gid}"
        return self.mode


def detect() -> Identity:
    """Call this outside any namespace of ours; inside one, every user looks like root."""
    if os.geteuid() == 0:
        return Identity("root")
    uid, gid = _subordinate_range("/etc/subuid"), _subordinate_range("/etc/subgid")
    if uid is None or gid is None or not (shutil.which("newuidmap") and shutil.which("newgidmap")):
        return Identity("single")
    return Identity("subordinate", uid, gid)


def _subordinate_range(table: str) -> int | None:
    try:
        owners = {str(os.geteuid()), pwd.getpwuid(os.geteuid()).pw_name}
        lines = Path(table).read_text().splitlines()
    except (KeyError, OSError):
        return None
    for line in lines:
        match line.strip().split(":"):
            case [owner, first, count] if owner in owners and first.isdigit() and count.isdigit():
                if int(count) >= SANDBOX_IDS - 1:
                    return int(first)
    return None
