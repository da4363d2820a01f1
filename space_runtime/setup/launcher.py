"""The work of `./space`: a virtual environment made from the lock files. Standard library only.

Run as a module, it prints the folder of the environment that has the test tools.
"""

import importlib.util
import os
import shutil
import subprocess
import sys
import tomllib
import venv
from pathlib import Path
from typing import NoReturn

from space_runtime.setup.apt import Apt
from space_runtime.setup.bundle import CHECKOUT, WHEELS, Bundle, python_version
from space_runtime.setup.cache import (
    default_cache,
    fingerprint,
    locked,
    private_folder,
    require_own,
    setup_lock,
)
from space_runtime.setup.kit import SetupError

_CHECK_NETWORK = "Check the network and pip's settings, then run the same command again."
_INSTALL = ["install", "--no-deps", "--no-user", "--disable-pip-version-check", "--progress-bar=off"]
_SYSTEM_CERTIFICATES = Path("/etc/ssl/certs/ca-certificates.crt")
# Debian's pip loads the system's certificates as it is imported, before it looks at --cert.
_DEBIAN_PIP = """
import runpy, sys
sys.path.append(sys.argv.pop(1))
from pip._vendor import certifi
certifi.where = lambda bundle=sys.argv.pop(1): bundle
runpy.run_module("pip", run_name="__main__")
"""


def launch(arguments: list[str]) -> NoReturn:
    command = _ready_environment(test_tools=arguments[:1] == ["test"]) / "bin" / "space"
    os.execv(command, [str(command), *arguments])


def environment(checkout: Path, cache: Path, *, test_tools: bool) -> Path:
    """An environment never changes once it is ready, so a running server is safe from a later launch."""
    require_own(cache)
    if bundle := Bundle.find(checkout):
        bundle.require_fit()
        bundle.require_whole(cache, _say)
    lock_file = checkout / ("requirements-test.txt" if test_tools and not bundle else "requirements.txt")
    project = tomllib.loads((checkout / "pyproject.toml").read_text())["project"]
    name = fingerprint(str(checkout), sys.base_prefix, sys.version, lock_file.read_text(), project)
    folder = cache / "environments" / name
    if not (folder / "ready").exists():
        private_folder(cache)
        with locked(folder.with_suffix(".lock"), _say) as lock:
            if not (folder / "ready").exists():
                _say("Making a virtual environment")
                venv.create(folder, clear=True, symlinks=True)
                if bundle:
                    _fill_from_bundle(folder, bundle, lock_file, lock)
                else:
                    _fill(folder, checkout, lock_file, cache, lock)
                (folder / "ready").touch()
    return folder


def _ready_environment(*, test_tools: bool) -> Path:
    try:
        if bundle := Bundle.find():
            _switch_to_python(bundle.manifest.python)
        return environment(CHECKOUT, default_cache(), test_tools=test_tools)
    except SetupError as error:
        sys.exit(str(error))
    except OSError as error:
        sys.exit(f"{error}\nSet SPACE_CACHE_DIR to a folder of your own that has room.")
    except KeyboardInterrupt:
        _say("Interrupted. Run the same command again to carry on.")
        sys.exit(130)


def _switch_to_python(version: str) -> None:
    if version != python_version() and (python := shutil.which(f"python{version}")):
        # A version manager's shim may fail, or lead back to this Python.
        answer = subprocess.run([python, "--version"], capture_output=True, text=True).stdout
        if answer.startswith(f"Python {version}."):
            os.execv(python, [python, *sys.orig_argv[1:]])


def _fill_from_bundle(folder: Path, bundle: Bundle, lock_file: Path, lock: int) -> None:
    # Even with --no-index, pip would visit the `find-links` of this machine's settings.
    env = {name: value for name, value in os.environ.items() if not name.startswith("PIP_")}
    env["PIP_CONFIG_FILE"] = os.devnull
    pip = [str(folder / "bin" / "python"), "-I", str(bundle.root / bundle.manifest.pip / "pip")]
    install = [*pip, *_INSTALL, "--no-index", "--no-cache-dir"]
    wheels = ["--find-links", (bundle.root / WHEELS).as_uri(), "--only-binary=:all:"]
    fix = "Check that the cache's disk has room, then run the same command again."
    _say("Installing the bundle's Python packages")
    _run([*install, *wheels, "--require-hashes", "-r", str(lock_file)], lock, fix, env)
    _run([*install, "--no-build-isolation", "--editable", str(bundle.root)], lock, fix, env)


def _fill(folder: Path, checkout: Path, lock_file: Path, cache: Path, lock: int) -> None:
    python = [str(folder / "bin" / "python"), "-I"]
    if _has_ensurepip():
        _run([*python, "-m", "ensurepip"], lock)
        pip_install = [*python, "-m", "pip", *_INSTALL]
    else:
        (wheel,) = _debian_package("python3-pip-whl", cache).glob("usr/share/python-wheels/pip-*.whl")
        pip_install = [*python, "-c", _DEBIAN_PIP, str(wheel), str(_certificates(folder, cache)), *_INSTALL]
        _run([*pip_install, "--no-index", "--force-reinstall", str(wheel)], lock)
    _say(f"Fetching the Python packages in {lock_file.name}")
    # Building from source would fetch build tools that no lock file pins.
    _run([*pip_install, "--require-hashes", "--only-binary=:all:", "-r", str(lock_file)], lock)
    _run([*pip_install, "--no-index", "--no-build-isolation", "--editable", str(checkout)], lock)


def _certificates(folder: Path, cache: Path) -> Path:
    if _SYSTEM_CERTIFICATES.exists():
        return _SYSTEM_CERTIFICATES
    authorities = _debian_package("ca-certificates", cache).glob("usr/share/ca-certificates/*/*.crt")
    bundle = folder / "certificates.pem"
    bundle.write_bytes(b"\n".join(authority.read_bytes() for authority in authorities))
    return bundle


def _has_ensurepip() -> bool:
    # Debian splits it off, and may leave its empty folder behind.
    found = importlib.util.find_spec("ensurepip")
    return bool(found and found.origin)


def _debian_package(name: str, cache: Path) -> Path:
    folder = private_folder(cache / "helpers") / name
    with setup_lock(cache, _say):
        if not folder.exists():
            try:
                Apt.of_this_machine(cache, _say).unpack(name, folder)
            except SetupError as error:
                what = f"This Python has no pip, and {name} could not be fetched. {error.problem.what}"
                raise SetupError(what, f"{error.problem.fix} Or install python3-venv.") from None
    return folder


def _run(command: list[str], lock: int, fix: str = _CHECK_NETWORK, env: dict[str, str] | None = None) -> None:
    """pip shares the lock, so that one left behind by a killed launcher ends before the next begins."""
    said: list[str] = []
    fetched = 0
    with subprocess.Popen(
        command,
        env=env,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        errors="replace",
        pass_fds=[lock],
    ) as pip:
        for line in pip.stdout or ():
            said.append(line)
            if line.startswith("Collecting ") and (fetched := fetched + 1) % 20 == 0:
                _say(f"  {fetched} so far")
            elif line.startswith("Installing collected") and fetched:
                _say(f"Installing {line.count(',') + 1} packages")
    if pip.returncode:
        what = f"{''.join(said[-15:])}\nThe Python packages could not be installed."
        raise SetupError(what, fix)


def _say(line: str) -> None:
    print(line, file=sys.stderr, flush=True)


if __name__ == "__main__":
    print(_ready_environment(test_tools=True))
