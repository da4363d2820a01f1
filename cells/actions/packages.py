"""Installing packages is a command like any other, so it goes through the gateway and onto the timeline."""

import shlex

MANAGERS = {
    "pip": "python3 -m pip install --disable-pip-version-check --progress-bar off --no-cache-dir",
    "npm": "npm install --no-audit --no-fund --no-update-notifier",
    "apt": "sudo DEBIAN_FRONTEND=noninteractive apt-get install --yes --quiet",
}


def install_command(manager: str, packages: list[str]) -> str:
    return f"{MANAGERS[manager]} -- {shlex.join(packages)}"
