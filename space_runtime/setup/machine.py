"""Whether this machine lets the current user make sandboxes at all, and what to do if it doesn't."""

import os
import platform
import re
import subprocess
import sys
from pathlib import Path

import space_runtime
from space_runtime.setup.kit import SetupError

# The first with overlay mounts in user namespaces, and their `userxattr` option.
OLDEST_KERNEL = (5, 11)

_ELSEWHERE = "Run Space Portal on Linux: a server, a virtual machine or WSL 2. Your browser can stay here."
_TRY_NAMESPACES = """
import sys
from space_runtime.host import identity, namespaces
try:
    namespaces.enter_new(identity.detect())
except OSError as error:
    sys.exit(error.strerror or str(error))
"""
# A setting that forbids user namespaces, the value with which it does, and the cure.
_SWITCHES = [
    ("user.max_user_namespaces", "0", "Run `sudo sysctl user.max_user_namespaces=15000`."),
    ("kernel.unprivileged_userns_clone", "0", "Run `sudo sysctl kernel.unprivileged_userns_clone=1`."),
    (
        "kernel.apparmor_restrict_unprivileged_userns",
        "1",
        "AppArmor restricts them. Start as root, or lift that for every program with "
        "`sudo sysctl kernel.apparmor_restrict_unprivileged_userns=0`.",
    ),
]


def require_linux() -> None:
    if (system := platform.system()) != "Linux":
        name = "macOS" if system == "Darwin" else system
        raise SetupError(f"Sandboxes need Linux, and this is {name}.", _ELSEWHERE)
    if platform.machine() not in {"x86_64", "aarch64"}:
        what = f"Sandboxes need an x86_64 or aarch64 processor, and this is {platform.machine()}."
        raise SetupError(what, "Run Space Portal on such a machine.")
    if tuple(map(int, re.findall(r"\d+", platform.release())[:2])) < OLDEST_KERNEL:
        oldest = ".".join(map(str, OLDEST_KERNEL))
        what = f"Sandboxes need Linux {oldest} or later, and this is {platform.release()}."
        raise SetupError(what, "Upgrade the kernel.")


def require_namespaces() -> None:
    """Decided by trying. The kernel's settings serve only to explain a refusal."""
    command = [sys.executable, "-P", "-c", _TRY_NAMESPACES]
    trial = subprocess.run(command, env=child_environment(), capture_output=True, text=True)
    if trial.returncode:
        cause = trial.stderr.strip().rpartition("\n")[2]
        raise SetupError(
            f"This user can't make the namespaces that sandboxes need ({cause}).", namespaces_fix()
        )


def namespaces_fix(settings: Path = Path("/proc/sys")) -> str:
    for name, forbidding, cure in _SWITCHES:
        switch = settings / name.replace(".", "/")
        if os.access(switch, os.R_OK) and switch.read_text().strip() == forbidding:
            return f"{cure} A file in /etc/sysctl.d makes that last."
    return "Allow user and mount namespaces. In a container, start it with `--privileged`, or run outside it."


def child_environment() -> dict[str, str]:
    """For a Python child that has to find this same package, installed or not."""
    home = str(Path(space_runtime.__file__).parent.parent)
    return {**os.environ, "PYTHONPATH": os.pathsep.join(filter(None, [os.environ.get("PYTHONPATH"), home]))}
