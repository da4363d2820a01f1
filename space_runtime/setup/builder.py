"""The child process that makes the template and the guest's Python, as root of its own namespaces.

It reads an order on standard input, reports progress on standard output and logs to standard error.
"""

import json
import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path

from space_runtime.furnishing import furnish
from space_runtime.host import namespaces
from space_runtime.host.identity import Identity
from space_runtime.layer import capture_folder
from space_runtime.setup import python_copy, template, wheels
from space_runtime.setup.bootstrap import bootstrap
from space_runtime.setup.enclosure import die_with_parent, run_enclosed
from space_runtime.setup.interpreter import interpreter_command
from space_runtime.setup.recipe import Built, Recipe
from space_runtime.setup.trees import adopt
from space_runtime.store import StoreError, open_store

_NEW_ENOUGH = "import sys; sys.exit(sys.version_info < (3, 11))"
_GUEST_NEEDS = (
    "import asyncio, bz2, ctypes, fcntl, hashlib, json, lzma, pty, resource, tarfile, termios, zipfile, zlib"
)


def build(cache: Path, identity: Identity, recipe: Recipe, essential: list[Path], others: list[Path]) -> None:
    work = cache / "build"
    root, python = work / recipe.name, work / "python"
    # Only a finished root bears the recipe's name, so an interrupted build carries on from there.
    for leftover in work.iterdir():
        if leftover != root:
            shutil.rmtree(leftover)
    if not root.exists():
        (draft := work / "draft").mkdir()
        if recipe.tarball:
            _extract(recipe.tarball, draft)
        else:
            bootstrap(draft, essential, others, _report)
            wheels.install(draft, cache)
            run_enclosed(draft, template.finish_debian)
        run_enclosed(draft, lambda: furnish(recipe.user_id))
        draft.chmod(0o755)
        draft.rename(root)
    _report("Making the guest's Python")
    _make_python(root, python)
    _report("Storing the template")
    vault = open_store(cache / "store").public_vault()
    with vault.writer() as writer:
        built = Built(template=capture_folder(writer, root), interpreter=capture_folder(writer, python))
        writer.commit()
    adopt(cache, identity, built.interpreter, python)
    adopt(cache, identity, built.template, root)
    recipe.record(cache, built)
    shutil.rmtree(work)


def _extract(tarball: Path, root: Path) -> None:
    _report(f"Unpacking {tarball}")
    no_devices = ["--anchored", "--exclude=dev/*", "--exclude=./dev/*"]
    subprocess.run(["tar", "-x", "--numeric-owner", *no_devices, "-f", tarball], cwd=root, check=True)
    if not any(os.path.lexists(root / folder / "bash") for folder in ("bin", "usr/bin")):
        raise ChildProcessError(
            f"{tarball} has no /bin/bash. It must hold a root file system at its top level."
        )


def _make_python(root: Path, tree: Path) -> None:
    """From the template's Python. Where that is missing or too old, from the one that runs this."""
    script = Path(python_copy.__file__).read_bytes()

    def copy(python: str, into: str) -> None:
        subprocess.run([python, "-I", "-S", "-B", "-c", _NEW_ENOUGH], check=True)
        subprocess.run([python, "-I", "-S", "-B", "-", into], input=script, stdout=sys.stderr, check=True)

    tree.mkdir()
    try:
        run_enclosed(root, lambda: copy("/usr/bin/python3", "/.python"), lent={".python": tree})
    except ChildProcessError as error:
        print(f"The template's Python can't serve: {error}", file=sys.stderr)
        shutil.rmtree(tree)
        tree.mkdir()
        copy(os.path.realpath(sys.executable), str(tree))
    # With its own tree as the root, it has nothing else to lean on.
    check = [*interpreter_command(""), "-c", _GUEST_NEEDS]
    subprocess.run(check, env={}, cwd=tree, preexec_fn=lambda: os.chroot("."), check=True)


def _report(line: str) -> None:
    print(line, flush=True)


def main() -> None:
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    os.umask(0o022)
    order = json.load(sys.stdin)
    identity = Identity(**order["identity"])
    recipe = Recipe(order["name"], order["user_id"], Path(order["tarball"]) if order["tarball"] else None)
    essential, others = ([Path(package) for package in order[group]] for group in ("essential", "others"))
    try:
        namespaces.enter_new(identity)
        die_with_parent()
        build(Path(order["cache"]), identity, recipe, essential, others)
    except (OSError, StoreError, subprocess.CalledProcessError) as error:
        sys.exit(str(error))


if __name__ == "__main__":
    main()
