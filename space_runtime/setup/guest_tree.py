"""The guest program as a public tree, which snapshots refer to for as long as they exist."""

import os
import shlex
import shutil
import subprocess
import tempfile
from pathlib import Path

from space_runtime.layer import capture_folder
from space_runtime.setup.interpreter import interpreter_command
from space_runtime.store import Vault

GUEST_PLACE = "/.space/guest"
INTERPRETER_PLACE = "/.space/python"
GUEST_COMMAND = [*interpreter_command(INTERPRETER_PLACE), GUEST_PLACE]

_PACKAGE = Path(__file__).parents[1]
_SOURCES = (
    "__init__.py",
    "furnishing.py",
    "sparse.py",
    "wire/*.py",
    "host/__init__.py",
    "host/inotify.py",
    "host/libc.py",
    "guest/*.py",
    "guest/layer/*.py",
    "guest/bashrc",
    "guest/*.sh",
    "interpreters/*.py",
    "interpreters/*.js",
)
_BUNDLE = """import sys
sys.path.insert(0, sys.argv[1])
from space_runtime.guest.launch import bundle
bundle(sys.argv[1])"""
# The commands that a sandbox gets, and their modules.
_PROGRAMS = {"sudo": "sudo", "space-ask": "ask", "space-unpack-image": "images"}
_PROGRAM = f"""import sys
sys.path.insert(0, {GUEST_PLACE!r})
from space_runtime.guest.{{module}} import main
sys.exit(main())"""
# The same sources then always give the same address.
_FIXED_TIME = 1_700_000_000


def publish(vault: Vault, interpreter: Path) -> str:
    with tempfile.TemporaryDirectory() as scratch:
        root = Path(scratch, "guest")
        for source in (path for pattern in _SOURCES for path in _PACKAGE.glob(pattern)):
            copy = root / source.relative_to(_PACKAGE.parent)
            copy.parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(source, copy)
        shutil.copyfile(_PACKAGE / "guest/launch.py", root / "__main__.py")
        (programs := root / "bin").mkdir()
        for name, module in _PROGRAMS.items():
            command = [*interpreter_command(INTERPRETER_PLACE), "-c", _PROGRAM.format(module=module)]
            (programs / name).write_text(f'#!/bin/sh\nexec {shlex.join(command)} "$@"\n')
        compile_all = ["-m", "compileall", "-q", "--invalidation-mode=unchecked-hash", "-d", GUEST_PLACE]
        for step in (compile_all, ["-c", _BUNDLE]):
            subprocess.run([*interpreter_command(str(interpreter)), *step, root], check=True, env={})
        for path in [root, *root.rglob("*")]:
            path.chmod(0o755 if path.is_dir() or path.parent == programs or path.suffix == ".sh" else 0o644)
            os.utime(path, (_FIXED_TIME, _FIXED_TIME))
        with vault.writer() as writer:
            address = capture_folder(writer, root)
            writer.commit()
    return address
