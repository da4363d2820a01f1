"""Which changes are noise to a reviewer. They are folded away, never dropped."""

import posixpath
from pathlib import PurePosixPath

from space_runtime.store.compare import Skip

KINDS = {
    "dependencies": "Dependencies",
    "caches": "Caches",
    "version_control": "Version control",
    "system": "System files",
}

_ANYWHERE = {
    "dependencies": "node_modules bower_components .venv venv site-packages .tox .nox .pnpm-store .terraform",
    "caches": "__pycache__ .cache .pytest_cache .mypy_cache .ruff_cache .ipynb_checkpoints .gradle .next "
    ".nuxt .turbo .parcel-cache .eslintcache .DS_Store",
    "version_control": ".git .hg .svn .jj",
}
_IN_A_HOME = {
    "dependencies": ".local/lib .local/share/pnpm .local/share/uv .cargo/registry .cargo/git .rustup .nvm "
    ".m2/repository .gem .bun/install go/pkg",
    "caches": ".npm .yarn/cache",
    "system": ".bash_history .zsh_history .python_history .node_repl_history .sqlite_history .psql_history "
    ".lesshst .viminfo .wget-hsts .sudo_as_admin_successful .local/state",
}
_CACHE_ENDINGS = (".pyc", ".egg-info")
_MOST_DEPTH = 32
_BY_NAME = {name: kind for kind, names in _ANYWHERE.items() for name in names.split()}
_BY_PLACE = {place: kind for kind, places in _IN_A_HOME.items() for place in places.split()}


def kind_of(path: str) -> str | None:
    """Why this very file or folder is folded, whatever holds it."""
    _, top, *below = path.split("/", 3)
    if top != "home":
        return "system" if top and not below else None
    name = path.rpartition("/")[2]
    if len(below) < 2:
        return None
    return (
        _BY_NAME.get(name) or _BY_PLACE.get(below[1]) or ("caches" if name.endswith(_CACHE_ENDINGS) else None)
    )


def in_a_cache(path: str) -> bool:
    place = PurePosixPath(path)
    return any(kind_of(str(each)) == "caches" for each in (place, *place.parents[:-1][-_MOST_DEPTH:]))


def skip_below(scope: str | None) -> Skip | None:
    """What to leave out below `scope`. Whoever looks into something folded wants all of it."""
    place = PurePosixPath(posixpath.normpath("/" + (scope or "").lstrip("/")))
    if any(kind_of(str(each)) for each in (place, *place.parents) if each.parts[1:2] == ("home",)):
        return None
    return lambda path: kind_of(path) is not None
