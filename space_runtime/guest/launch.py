"""The guest tree's `__main__`. A backend may name a module of the guest that sets the sandbox up first.

Under gVisor, finding and opening some 150 modules would be a third of the guest's start. So their
bytecode comes from one file, which `setup/guest_tree.py` makes.
"""

import encodings
import marshal
import os
import sys
from importlib.machinery import ModuleSpec, SourceFileLoader
from types import ModuleType

BUNDLE = "modules.marshal"

_HEADER_BYTES = 16


class _Loader(SourceFileLoader):
    bytecode = b""

    def exec_module(self, module: ModuleType) -> None:
        code, self.bytecode = marshal.loads(self.bytecode), b""
        exec(code, module.__dict__)


class _Finder:
    def __init__(self, root: str) -> None:
        with open(f"{root}/{BUNDLE}", "rb") as file:
            version, modules = marshal.loads(file.read())
        self._modules: dict[str, tuple[bool, bytes]] = modules if version == sys.version else {}
        self._root, self._library = root, os.path.dirname(encodings.__path__[0])

    def find_spec(self, name: str, *_: object) -> ModuleSpec | None:
        if name not in self._modules:
            return None
        is_package, bytecode = self._modules.pop(name)
        place = (
            f"{self._root if name.startswith('space_runtime') else self._library}/{name.replace('.', '/')}"
        )
        loader = _Loader(name, f"{place}/__init__.py" if is_package else f"{place}.py")
        loader.bytecode = bytecode
        spec = ModuleSpec(name, loader, origin=loader.path)
        spec.has_location, spec.submodule_search_locations = True, [place] if is_package else None
        return spec


def bundle(root: str) -> None:
    """Run by the guest's own Python, when the tree is made."""
    __import__("space_runtime.guest.main")
    modules = {}
    for name, module in sorted(sys.modules.items()):
        spec = getattr(module, "__spec__", None)
        if spec and spec.name == name and isinstance(spec.loader, SourceFileLoader) and name != __name__:
            with open(spec.cached, "rb") as file:
                modules[name] = spec.submodule_search_locations is not None, file.read()[_HEADER_BYTES:]
    with open(f"{root}/{BUNDLE}", "wb") as file:
        # Later versions of the format give equal data different bytes.
        marshal.dump((sys.version, modules), file, 2)


if __name__ == "__main__":
    sys.meta_path.insert(0, _Finder(os.path.dirname(__file__)))
    __import__("space_runtime.guest." + [*sys.argv, "main"][1], fromlist=["main"]).main()
