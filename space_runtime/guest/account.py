"""Who commands run as, and the environment that they start with."""

import os
from dataclasses import dataclass, field

from space_runtime.guest.places import PROGRAMS
from space_runtime.guest.users import look_up
from space_runtime.wire import WireError

HOME = "/home/user"
_PATH = (
    f"/.space/guest/bin:{HOME}/.local/bin:/usr/local/sbin:/usr/local/bin:{PROGRAMS}"
    ":/usr/sbin:/usr/bin:/sbin:/bin"
)


@dataclass
class Account:
    """Filled in by the node's hello, and its settings for the network."""

    uid: int = 1000
    session: str = ""
    max_processes: int = 512
    env: dict[str, str] = field(default_factory=dict)
    network_env: dict[str, str] = field(default_factory=dict)
    placeholders: dict[str, str] = field(default_factory=dict)

    def environment(self, extra: dict[str, str] | None = None) -> dict[str, str]:
        return {
            "HOME": HOME,
            "USER": "user",
            "LOGNAME": "user",
            "SHELL": shell(),
            "LANG": "C.UTF-8",
            "PATH": _PATH,
            "SPACE_SESSION_ID": self.session,
            **self.network_env,
            **self.env,
            **self.placeholders,
            **(extra or {}),
        }


def find_user_id() -> int:
    row = look_up("/etc/passwd", "user")
    return int(row[2]) if row else 1000


def shell() -> str:
    return "/bin/bash" if os.path.exists("/bin/bash") else "/bin/sh"


def absolute(path: str) -> str:
    """A path as people type it: absolute, under `~`, or relative to the home folder."""
    if not isinstance(path, str) or "\0" in path:
        raise WireError("invalid", "A path must be text without NUL.")
    if path == "~" or path.startswith("~/"):
        path = HOME + path[1:]
    return "/" + os.path.normpath(os.path.join(HOME, path)).lstrip("/")
