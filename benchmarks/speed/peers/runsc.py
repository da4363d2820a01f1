"""gVisor by itself: the same build, platform and root file system, running bash on two pipes."""

import json
import os
import secrets
import subprocess
from pathlib import Path
from typing import IO

_FLAGS = ("--platform=systrap", "--network=none", "--overlay2=none", "--ignore-cgroups")
_AS_ROOT = () if os.geteuid() == 0 else ("unshare", "--user", "--map-root-user", "--mount")


class Runsc:
    """`folder` is its bundle, and `folder / "project"` is /home/user inside."""

    def __init__(self, program: Path, template: Path, folder: Path) -> None:
        self.program, self.folder, self.project = program, folder, folder / "project"
        self.project.mkdir()
        self._running: set[Sandbox] = set()
        spec = {
            "ociVersion": "1.0.2",
            "root": {"path": str(template), "readonly": True},
            "process": {"args": ["/bin/bash"], "env": ["PATH=/usr/bin"], "cwd": "/", "user": {"uid": 0}},
            "mounts": [
                {"destination": "/proc", "type": "proc", "source": "proc"},
                {"destination": "/tmp", "type": "tmpfs", "source": "tmpfs"},
                {"destination": "/home/user", "type": "bind", "source": str(self.project)},
            ],
            "linux": {"namespaces": [{"type": kind} for kind in ("pid", "network", "ipc", "uts", "mount")]},
        }
        (folder / "config.json").write_text(json.dumps(spec))

    def _argv(self, *words: str) -> list[str]:
        return [str(self.program), f"--root={self.folder / 'state'}", *_FLAGS, *words]

    def start(self, image: Path | None = None) -> "Sandbox":
        order = ("restore", f"--image-path={image}") if image else ("run",)
        name = secrets.token_hex(4)
        with (self.folder / "errors").open("ab") as errors:
            starter = subprocess.Popen(
                [*_AS_ROOT, *self._argv(*order, "--detach", f"--bundle={self.folder}", name)],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=errors,
            )
        self._running.add(sandbox := Sandbox(name, starter))
        return sandbox

    def checkpoint(self, sandbox: "Sandbox", image: Path) -> None:
        order = ("checkpoint", "--leave-running", "--compression=none", f"--image-path={image}")
        subprocess.run(self._argv(*order, sandbox.name), check=True)

    def remove(self, sandbox: "Sandbox") -> None:
        self._running.remove(sandbox)
        sandbox.starter.wait()
        subprocess.run(self._argv("delete", "--force", sandbox.name), check=True)
        sandbox.starter.__exit__(None, None, None)

    def close(self) -> None:
        for sandbox in list(self._running):
            self.remove(sandbox)


class Sandbox:
    def __init__(self, name: str, starter: "subprocess.Popen[bytes]") -> None:
        assert starter.stdin and starter.stdout
        self.name, self.starter = name, starter
        self._input: IO[bytes] = starter.stdin
        self._output: IO[bytes] = starter.stdout

    def first_line_of(self, command: str) -> bytes:
        self._input.write(f"{command}\n".encode())
        self._input.flush()
        return self._output.readline()

    def answer(self) -> None:
        assert self.first_line_of("echo $((6 * 7))") == b"42\n"
