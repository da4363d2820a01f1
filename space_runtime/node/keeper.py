"""An idle process that keeps the node's namespaces alive, so that the next node finds its mounts in place."""

import json
import os
import signal
import subprocess
from contextlib import suppress
from pathlib import Path

from space_runtime.host import namespaces
from space_runtime.host.identity import Identity
from space_runtime.node import processes
from space_runtime.setup import microvm
from space_runtime.setup.cache import write_atomically


class Keeper:
    def __init__(self, data_dir: Path, identity: Identity) -> None:
        self._note = data_dir / "keeper.json"
        self._identity = identity
        self._child: subprocess.Popen[bytes] | None = None

    def enter(self) -> bool:
        """Join the namespaces of an earlier node and return True, or make new ones."""
        if pid := self._find():
            if json.loads(self._note.read_text())["identity"] == self._identity.label:
                namespaces.join(pid, self._identity)
                return True
            self.dismiss()
        # A group may be what lets this user open /dev/kvm. Sandboxes on the host's kernel drop it themselves.
        namespaces.enter_new(self._identity, keep_groups=microvm.is_wanted(os.environ))
        # It stays only once it has been noted down, so that no crash leaves one that nobody knows of.
        self._child = subprocess.Popen(
            ["/bin/sh", "-c", "read noted && exec sleep 2147483647"],
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            cwd="/",
            env={"PATH": os.defpath},
            start_new_session=True,
        )
        pid = self._child.pid
        note = {"pid": pid, "birth": processes.birth(pid), "identity": self._identity.label}
        write_atomically(self._note, json.dumps(note))
        if self._child.stdin:
            with self._child.stdin as pipe:
                pipe.write(b"\n")
        return False

    def dismiss(self) -> None:
        if pid := self._find():
            processes.send([pid], signal.SIGKILL)
        if self._child:
            self._child.wait()
        self._note.unlink(missing_ok=True)

    def _find(self) -> int | None:
        with suppress(OSError, ValueError):
            note = json.loads(self._note.read_text())
            if note["birth"] and processes.birth(note["pid"]) == note["birth"]:
                return int(note["pid"])
        return None
