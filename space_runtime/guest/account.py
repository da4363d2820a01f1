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


@dataclass(frozen=True)
class Identity:
    name: str
    uid: int
    gid: int
    home: str

    @property
    def variables(self) -> dict[str, str]:
        return {} if self.name == "user" else {"HOME": self.home, "USER": self.name, "LOGNAME": self.name}


@dataclass
class Account:
    """Filled in by the node's hello, and its settings for the network."""

    uid: int = 1000
    session: str = ""
    max_processes: int = 512
    env: dict[str, str] = field(default_factory=dict)
    network_env: dict[str, str] = field(default_factory=dict)
    placeholders: dict[str, str] = field(default_factory=dict)

    def identity(self, name: str | None) -> Identity:
        """Without subordinate ids, everyone is root."""
        if name in (None, "user"):
            return Identity("user", self.uid, self.uid, HOME)
        if not (row := look_up("/etc/passwd", str(name))) or len(row) < 6:
            raise WireError("invalid", "user: The sandbox has no user of that name.")
        return Identity(row[0], *((int(row[2]), int(row[3])) if self.uid else (0, 0)), row[5])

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
