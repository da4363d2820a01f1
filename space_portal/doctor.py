"""`space doctor`: what this machine can run, which limits hold, and what to do about each lack."""

import getpass
import json
import os
import platform
import shutil
import subprocess
import sys
import tempfile
import textwrap
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from space_portal.environment import data_dir
from space_runtime.host.identity import SANDBOX_IDS, detect
from space_runtime.setup import Kit, Problem, default_cache, machine, prepare
from space_runtime.setup.kit import SetupError
from space_runtime.store import open_store

PROBE_SECONDS = 180

_ENFORCEMENT = {
    "enforced": "enforced",
    "watched": "checked every second, so it can be overshot briefly",
    "unenforced": "NOT enforced on this machine",
}
_ACCOUNTS = {
    "root": "root",
    "subordinate": "an ordinary user with subordinate ids",
    "single": "an ordinary user without subordinate ids",
}


def run() -> int:
    """Fetches and builds what is missing first, as `space up` would. Returns 0 if a sandbox can run."""
    cache, identity = default_cache(), detect()
    _line("Machine", f"{platform.system()} {platform.release()} on {platform.machine()}")
    _line("Running as", _ACCOUNTS[identity.mode])
    _line("Data folder", str(data_dir()))
    _line("Cache", str(cache))
    if (saved := data_dir() / "kit.json").exists():
        store = data_dir() / "store"
        kit = prepare(cache, open_store(store), _progress, Kit.load(saved), retry=True)
    else:
        store = cache / "store"
        kit = prepare(cache, None, _progress, retry=True)
    _line("Template", kit.template[:12] if kit.template else "none")
    backends: list[dict[str, Any]] = []
    problems = list(kit.problems)
    try:
        machine.require_linux()
        if kit.template:
            machine.require_namespaces()
            hello = _probe(kit, store)
            backends = hello["backends"]
            _line("Registries", ", ".join(hello["registries"]) or "none")
            problems += [Problem(problem["what"], problem["fix"]) for problem in hello["problems"]]
            # Nothing on this machine bears on a pod's limits.
            if local := [each for each in backends if each["name"] != "kubernetes"]:
                problems += _soft_limits(local[0]["enforcement"])
        if identity.mode == "single":
            problems.append(_one_id())
    except SetupError as error:
        problems.append(error.problem)
    for backend in backends:
        _describe(backend)
    for problem in dict.fromkeys(problems):
        print()
        _line("Problem", problem.what)
        _line("What to do", problem.fix)
    print()
    if backends:
        print(f"Sandboxes work here. New sessions use the {backends[0]['name']} backend.")
        return 0
    print("No sandbox can run here. The portal still starts, but it can't start sessions.")
    return 1


def _probe(kit: Kit, store: Path) -> dict[str, Any]:
    _progress("Starting a sandbox on each backend")
    with tempfile.TemporaryDirectory() as scratch:
        kit.save(saved := Path(scratch, "kit.json"))
        command = [
            sys.executable,
            "-P",
            "-m",
            "space_runtime.node",
            "--probe",
            f"--store={store}",
            f"--kit={saved}",
        ]
        with subprocess.Popen(
            command,
            env=machine.child_environment(),
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
        ) as node:
            try:
                answer, complaint = node.communicate(timeout=PROBE_SECONDS)
            except subprocess.TimeoutExpired:
                node.kill()
                answer, complaint = "", f"It gave no answer in {PROBE_SECONDS} seconds."
    with suppress(ValueError):
        return dict(json.loads(answer))
    cause = complaint.strip().rpartition("\n")[2]
    raise SetupError(f"The node's probe failed. {cause}", "Run `space up` and read what the node logs.")


def _describe(backend: dict[str, Any]) -> None:
    print()
    _line("Backend", backend["name"])
    _line("Isolation", backend["isolation"])
    _line("Snapshots", "memory and files" if backend["memory_snapshots"] else "files only")
    for limit, how in backend["enforcement"].items():
        _line(f"{'CPU' if limit == 'cpu' else limit.capitalize()} limit", _ENFORCEMENT.get(how, how))
    for loss in backend["losses"]:
        _line("Lost here", loss)


def _soft_limits(enforcement: dict[str, str]) -> Iterator[Problem]:
    if enforcement["memory"] != "enforced" or enforcement["cpu"] != "enforced":
        yield Problem(
            "This user has no cgroup in which the kernel would limit both memory and CPU.",
            "Start as root, or with `systemd-run --user --scope ./space up` on systemd 252 or later.",
        )
    if enforcement["disk"] != "enforced":
        yield Problem(
            "Sessions can't have disk images of their own, so the kernel doesn't limit their disk.",
            "Start as root, on a machine that has loop devices and e2fsprogs.",
        )


def _one_id() -> Problem:
    try:
        name = getpass.getuser()
    except (KeyError, OSError):
        name = str(os.geteuid())
    ids = _free_ids()
    steps = [f"sudo usermod --add-subuids {ids} --add-subgids {ids} {name}"]
    if not shutil.which("newuidmap"):
        steps.insert(0, "sudo apt install uidmap")
    return Problem(
        "Without subordinate ids, everyone in a sandbox is one user: file owners are lost, and `apt` can't "
        "install packages that switch to a user of their own. Everything else works.",
        f"Run {' and '.join(f'`{step}`' for step in steps)}, then start again.",
    )


def _free_ids() -> str:
    """A range past all that are given out: users with the same ids could read each other's files."""
    first = 100_000
    for table in ("/etc/subuid", "/etc/subgid"):
        with suppress(OSError):
            for line in Path(table).read_text().splitlines():
                with suppress(ValueError):
                    _, start, count = line.split(":")
                    first = max(first, int(start) + int(count))
    return f"{first}-{first + SANDBOX_IDS - 1}"


def _line(label: str, text: str) -> None:
    lines = textwrap.wrap(text, 92, break_long_words=False, break_on_hyphens=False)
    print(f"{label:<17}" + f"\n{'':<17}".join(lines), flush=True)


def _progress(line: str) -> None:
    print(f"{'':<17}({line})", file=sys.stderr, flush=True)
