"""Bash cells, in one shell that keeps its variables, functions and working folder."""

from __future__ import annotations

import os
import re
import shlex
import signal
import subprocess
import tempfile
from typing import Any

from space_runtime.interpreters import serving

_LOOP = """
trap 'return 130 2>/dev/null' INT
while IFS= read -r -d '' -u {orders} __space_order || (($? > 128)); do
    [[ $__space_order ]] || continue
    for _ in once; do eval "$__space_order" {orders}<&- {statuses}>&-; done
    echo "$?" >&{statuses}
    set +e
done
"""


class Shell:
    def __init__(self) -> None:
        (orders, self._orders), (self._statuses, statuses) = os.pipe(), os.pipe()
        loop = _LOOP.format(orders=orders, statuses=statuses)
        self._process = subprocess.Popen(["bash", "-c", loop], pass_fds=(orders, statuses))
        os.close(orders)
        os.close(statuses)
        self._cell = os.path.join(tempfile.mkdtemp(prefix="bash-"), "cell")

    def run(self, request: dict[str, Any]) -> None:
        signal.signal(signal.SIGINT, signal.SIG_IGN)  # The shell gets it too, and then answers.
        os.makedirs(os.path.dirname(self._cell), exist_ok=True)
        with open(self._cell, "w", errors="replace") as cell:
            cell.write(request["code"].replace("\r\n", "\n"))
        lasting = [
            f"unset {name}" if value is None else f"export {name}={shlex.quote(value)}"
            for name, value in _named(request["changed_env"])
        ]
        passing = [f"{name}={shlex.quote(value)}" for name, value in _named(request["env"])]
        order = "\n".join([*lasting, " ".join([*passing, "source", self._cell])])
        with open(self._orders, "wb", closefd=False) as orders:
            orders.write(order.encode(errors="replace") + b"\0")
        if not (status := os.read(self._statuses, 100).decode().strip()):
            os._exit(self._process.wait() % 256)
        if status != "0":
            serving.send_error("ExitCode", f"The last command ended with exit code {status}.", "")


def _named(variables: dict[str, Any]) -> list[tuple[str, Any]]:
    return [
        (name, value) for name, value in variables.items() if re.fullmatch(r"[A-Za-z_]\w*", name, re.ASCII)
    ]


def main() -> None:
    serving.serve(Shell().run)
