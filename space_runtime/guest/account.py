"""Who commands run as, and the environment that they start with."""

import os
import re
from contextlib import suppress
from dataclasses import dataclass, field

from space_runtime.guest.places import PROGRAMS
from space_runtime.guest.users import look_up
from space_runtime.wire import WireError

HOME = "/home/user"
VARIABLES_FILE = "/etc/environment"

_OUR_PATH = f"/.space/guest/bin:{HOME}/.local/bin"
_PATH = f"{_OUR_PATH}:/usr/local/sbin:/usr/local/bin:{PROGRAMS}:/usr/sbin:/usr/bin:/sbin:/bin"
_VARIABLE = re.compile(r"""^(?:export )?([A-Za-z_]\w*)=(["']?)([^\0\n]*)\2$""", re.MULTILINE)
_MAX_VARIABLES_BYTES = 64 * 1024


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
        machine = machine_variables()
        return {
            "HOME": HOME,
            "USER": "user",
            "LOGNAME": "user",
            "SHELL": shell(),
            "LANG": "C.UTF-8",
            **machine,
            "PATH": f"{_OUR_PATH}:{PROGRAMS}:{machine['PATH']}" if "PATH" in machine else _PATH,
            "SPACE_SESSION_ID": self.session,
            **self.network_env,
            **self.env,
            **self.placeholders,
            **(extra or {}),
        }


def machine_variables() -> dict[str, str]:
    """Those of the template or its image."""
    with suppress(OSError):
        if os.path.isfile(VARIABLES_FILE):
            with open(VARIABLES_FILE, errors="replace") as file:
                return {name: value for name, _, value in _VARIABLE.findall(file.read(_MAX_VARIABLES_BYTES))}
    return {}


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
