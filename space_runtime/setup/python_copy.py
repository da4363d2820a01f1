"""A script with which a Python copies itself into a folder, laid out as `interpreter_command` expects.

It runs under the template's Python, so it imports nothing of this project.
"""

import compileall
import py_compile
import re
import shutil
import subprocess
import sys
import sysconfig
from pathlib import Path

_PACKAGES_LEFT_OUT = (
    *("__pycache__", "site-packages", "dist-packages", "config-3*", "sitecustomize.py", "EXTERNALLY-MANAGED"),
    *("test", "tests", "idlelib", "tkinter", "turtle*", "lib2to3", "distutils", "ensurepip", "venv"),
    *("pydoc_data", "curses", "dbm", "sqlite3", "ssl.py"),
)
# Each of these would bring a large library. hashlib has built-in digests, and asyncio manages without TLS.
_EXTENSIONS_LEFT_OUT = (
    *("_ssl.*", "_hashlib.*", "_sqlite3.*", "_curses*", "_dbm.*", "_gdbm.*", "_tkinter.*", "_crypt.*"),
    *("readline.*", "nis.*", "_test*", "_xx*", "xx*", "_ctypes_test.*"),
)


def copy_python(tree: Path) -> None:
    binary = tree / "bin/python"
    library = tree / f"lib/python{sys.version_info.major}.{sys.version_info.minor}"
    binary.parent.mkdir()
    shutil.copy(sys.executable, binary)
    left_out = shutil.ignore_patterns(*_PACKAGES_LEFT_OUT, *_EXTENSIONS_LEFT_OUT)
    shutil.copytree(sysconfig.get_path("stdlib"), library, ignore=left_out)
    # Fixes the search path, whatever prefix and library folder this Python was built for.
    (tree / "bin/python._pth").write_text(f"../lib/{library.name}\n../lib/{library.name}/lib-dynload\n")
    originals = [
        Path(sysconfig.get_path("stdlib"), path.relative_to(library)) for path in library.rglob("*.so")
    ]
    _copy_shared_libraries([Path(sys.executable).resolve(), *originals], tree)
    # Unchecked bytecode stays valid whatever happens to the sources' times.
    unchecked = py_compile.PycInvalidationMode.UNCHECKED_HASH
    if not compileall.compile_dir(library, quiet=1, stripdir=str(tree), invalidation_mode=unchecked):
        sys.exit("The standard library did not compile.")


def _copy_shared_libraries(programs: list[Path], tree: Path) -> None:
    listing = subprocess.run(["ldd", *programs], capture_output=True, text=True).stdout
    libraries = dict(re.findall(r"(?m)^\t(\S+) => (/.*) \(0x", listing))
    loaders = re.findall(r"(?m)^\t(/\S+) (?:=> \S+ )?\(0x", listing)
    if "libc.so.6" not in libraries or not loaders:
        sys.exit("This Python is not linked against the GNU C library.")
    # The C library loads this one by itself, when a thread ends early.
    unwinder = Path(libraries["libc.so.6"]).with_name("libgcc_s.so.1")
    if unwinder.exists():
        libraries[unwinder.name] = str(unwinder)
    for name, path in libraries.items():
        shutil.copy(path, tree / "lib" / Path(name).name)
    shutil.copy(loaders[0], tree / "bin/ld.so")


if __name__ == "__main__":
    copy_python(Path(sys.argv[1]))
