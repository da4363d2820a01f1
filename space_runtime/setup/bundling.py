"""Makes an offline bundle: gathers its parts and writes the archive."""

import json
import os
import platform
import tarfile
import tempfile
import tomllib
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path, PurePosixPath
from typing import Any

from space_runtime.host.identity import detect
from space_runtime.setup import bundle_trees, bundle_wheels, machine
from space_runtime.setup.bundle import (
    CHECKOUT,
    HELPERS,
    MANIFEST,
    STORE,
    WHEELS,
    Bundle,
    Manifest,
    python_version,
    sha256,
)
from space_runtime.setup.cache import Progress
from space_runtime.setup.helpers import BWRAP, RUNSC
from space_runtime.setup.kit import Kit, SetupError
from space_runtime.setup.preparation import prepare
from space_runtime.store import Vault, open_store

TOP_FOLDER = "space-portal"

# With what a wheel holds. A list of what belongs keeps out any secrets that lie about in a checkout.
_SOURCE = (
    "space",
    "manage.py",
    "pyproject.toml",
    "requirements.txt",
    "README.md",
    "deploy",
    "docs",
    "examples",
)

# Each file's name in the bundle, and where it is now.
Contents = dict[str, Path]


@dataclass(frozen=True)
class SandboxWheels:
    """Packages for sandboxes to install from `folder` in the base template."""

    folder: str
    required: Sequence[str]
    optional: Sequence[str]


def make(archive: Path, cache: Path, extras: SandboxWheels, progress: Progress) -> Manifest:
    """The archive appears whole or not at all. Run from a bundle, this packs that bundle again."""
    if archive.is_dir() or not archive.parent.is_dir():
        raise SetupError(f"{archive} can't be written.", "Name a file in a folder that exists.")
    with tempfile.TemporaryDirectory(dir=archive.parent, prefix=f".{archive.name}.") as scratch:
        stage = Path(scratch).absolute()
        if bundle := Bundle.find():
            bundle.require_whole(cache, progress)
            manifest = bundle.manifest
            contents = {name: bundle.root / name for name in manifest.sha256}
        else:
            manifest, contents = _gather(stage, cache, extras, progress)
        progress("Writing the archive")
        (stage / "manifest.json").write_text(json.dumps(asdict(manifest), indent=1))
        # With the manifest first, an archive that was cut short is known for a bundle, and a damaged one.
        _write(stage / "archive", {MANIFEST: stage / "manifest.json", **contents})
        (stage / "archive").replace(archive)
    return manifest


def source_files(checkout: Path) -> Contents:
    wheel = _pyproject(checkout)["tool"]["hatch"]["build"]["targets"]["wheel"]
    found: Contents = {}
    for top in (*_SOURCE, *wheel["packages"], *wheel["force-include"]):
        for path in (checkout / top, *sorted((checkout / top).rglob("*"))):
            name = path.relative_to(checkout)
            if path.is_file() and not any(part[0] == "." or part == "__pycache__" for part in name.parts):
                found[str(name)] = path
    return found


def _pyproject(checkout: Path) -> dict[str, Any]:
    return tomllib.loads((checkout / "pyproject.toml").read_text())


def _gather(stage: Path, cache: Path, extras: SandboxWheels, progress: Progress) -> tuple[Manifest, Contents]:
    _require_a_maker()
    kit = prepare(cache, None, progress, retry=True)
    if not (kit.template and kit.interpreter and (kit.runsc or kit.bwrap)):
        causes = " ".join(f"{problem.what} {problem.fix}" for problem in kit.problems)
        raise SetupError("A bundle needs the base template, and runsc or bwrap.", causes)
    for problem in kit.problems:
        progress(f"Note: {problem.what} {problem.fix}")

    progress("Downloading the Python packages in requirements.txt")
    pip = bundle_wheels.download_locked(CHECKOUT / "requirements.txt", stage / WHEELS)

    store = open_store(stage / STORE)
    store.import_public(open_store(kit.cache / "store"))
    vault = store.public_vault()
    template = _with_wheels(vault, kit.template, extras, stage / "extras", progress)
    progress("Adapting the template for users without subordinate ids")
    single_id_template = bundle_trees.for_a_single_id(vault, template)
    # The cache may hold other templates too, and private ones from tarballs.
    trees = [template, single_id_template, kit.interpreter]
    vault.collect(lambda: trees, grace=0, tolerated_waste=0)

    staged = [path for part in (WHEELS, STORE) for path in sorted((stage / part).rglob("*"))]
    contents = source_files(CHECKOUT) | _helpers(kit)
    contents |= {str(path.relative_to(stage)): path for path in staged if path.is_file()}
    manifest = Manifest(
        version=_pyproject(CHECKOUT)["project"]["version"],
        architecture=platform.machine(),
        python=python_version(),
        glibc=bundle_wheels.GLIBC,
        pip=str(pip.relative_to(stage)),
        template=template,
        single_id_template=single_id_template,
        interpreter=kit.interpreter,
        sha256={name: sha256(path) for name, path in contents.items()},
    )
    return manifest, contents


def _require_a_maker() -> None:
    machine.require_linux()
    if not all((CHECKOUT / name).exists() for name in _SOURCE):
        raise SetupError("A bundle is made from the source checkout.", "Run `./space bundle` there.")
    if detect().mode == "single":
        what = "This user has no subordinate ids, so the bundle's template would lose its file owners."
        raise SetupError(what, "Make the bundle as root, or get the ids as `space doctor` describes.")


def _with_wheels(vault: Vault, template: str, extras: SandboxWheels, into: Path, progress: Progress) -> str:
    if not (python := bundle_trees.python_of(vault, template)):
        progress(f"Note: The template has no Python, so it doesn't get {', '.join(extras.required)}.")
        return template
    progress(f"Downloading {', '.join(extras.required)} for sandboxes")
    try:
        bundle_wheels.download([*extras.required, *extras.optional], python, into)
    except SetupError:
        bundle_wheels.download(extras.required, python, into)
        progress(f"Note: The bundle goes without {', '.join(extras.optional)}, which pip could not fetch.")
    return bundle_trees.with_files(vault, template, extras.folder, sorted(into.glob("*.whl")))


def _helpers(kit: Kit) -> Contents:
    found: Contents = {}
    for helper in (RUNSC, BWRAP):
        # Set-up's own comes first: one on PATH may be too old, or a script.
        for program in (helper.in_cache(kit.cache) + helper.on_path())[:1]:
            found[f"{HELPERS}/{helper.program}"] = program
            if (licence := program.parents[1] / "share/doc" / helper.package / "copyright").is_file():
                found[f"{HELPERS}/{helper.program}.copyright"] = licence
    return found


def _write(archive: Path, contents: Mapping[str, Path]) -> None:
    """Uncompressed, as nearly all of it is compressed already. Any user can read what root unpacks."""
    folders: set[PurePosixPath] = {PurePosixPath()}
    with archive.open("wb") as output:
        with tarfile.open(fileobj=output, mode="w") as tar:
            for name, path in contents.items():
                inside, status = PurePosixPath(TOP_FOLDER, name), path.stat()
                for folder in reversed(inside.parents):
                    if folder not in folders:
                        folders.add(folder)
                        tar.addfile(_member(folder, tarfile.DIRTYPE, 0o755, status.st_mtime))
                mode = 0o755 if status.st_mode & 0o100 else 0o644
                member = _member(inside, tarfile.REGTYPE, mode, status.st_mtime)
                member.size = status.st_size
                with path.open("rb") as file:
                    tar.addfile(member, file)
        output.flush()
        os.fsync(output.fileno())


def _member(name: PurePosixPath, kind: bytes, mode: int, modified: float) -> tarfile.TarInfo:
    member = tarfile.TarInfo(str(name))
    member.type, member.mode, member.mtime = kind, mode, int(modified)
    return member
