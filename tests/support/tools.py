"""Programs that only the tests need. Each is installed once, into the cache folder."""

import shutil
import subprocess
import sys

from space_runtime.setup.apt import Apt
from space_runtime.setup.cache import default_cache, fingerprint, locked
from tests.support.waiting import need


def npm_tool(*packages):
    """The folder whose `node_modules` holds these packages, each given as `name@version`."""
    quiet = ("--no-audit", "--no-fund", "--no-package-lock", "--ignore-scripts")
    return _installed(packages, lambda folder: ["npm", "install", "--prefix", folder, *quiet, *packages])


def conda_tool(*packages):
    """The folder whose `bin` holds these conda-forge packages, each given as `name=version`."""
    create = ("micromamba", "create", "--yes", "--quiet", "--override-channels", "--channel", "conda-forge")
    return _installed(packages, lambda folder: [*create, "--prefix", folder, *packages])


def pip_tool(*packages):
    """A folder for PYTHONPATH with these packages, each given as `name==version`, and all that they need."""
    install = (sys.executable, "-I", "-m", "pip", "install", "--no-compile", "--only-binary=:all:")
    return _installed(packages, lambda folder: [*install, "--target", folder, *packages])


def wheels(python, *packages):
    """The folder that holds these packages' wheels and all that they need, for that version of Python."""
    download = (sys.executable, "-m", "pip", "download", "--only-binary=:all:", f"--python-version={python}")
    return _installed((*packages, python), lambda folder: [*download, "--dest", folder, *packages])


def debian_tool(*packages):
    """The folder into which these Debian packages are unpacked, without what they depend on."""
    folder = default_cache() / "test-tools" / fingerprint("debian", packages)
    with locked(folder.with_suffix(".lock")):
        if not folder.exists():
            draft = folder.with_suffix(".draft")
            apt = Apt.of_this_machine(draft, lambda line: None)
            for package in packages:
                apt.unpack(package, draft / package)
                shutil.copytree(draft / package, draft / "all", symlinks=True, dirs_exist_ok=True)
            (draft / "all").rename(folder)
            shutil.rmtree(draft)
    return folder


def _installed(packages, command_for):
    folder = default_cache() / "test-tools" / fingerprint(packages)
    whole = folder.with_suffix(".whole")
    with locked(folder.with_suffix(".lock")):
        if not whole.exists():
            command = command_for(folder)
            need(shutil.which(command[0]), f"{command[0]} is not on PATH, so {packages[0]} can't be had.")
            shutil.rmtree(folder, ignore_errors=True)
            done = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, text=True)
            need(done.returncode == 0, f"{packages[0]} could not be installed: {done.stderr[-2000:]}")
            whole.touch()
    return folder
