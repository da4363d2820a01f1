"""For each tool: the operator's setting, else the node's own configuration, else the tool's default."""

import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from urllib.parse import urlsplit

from space_runtime.node.gateway import Registry
from space_runtime.node.registries.apt import Archives, of_apt
from space_runtime.node.registries.defaults import Defaults
from space_runtime.node.registries.found import Registries
from space_runtime.node.registries.logins import Mirror, mirror
from space_runtime.node.registries.npm import of_npm
from space_runtime.node.registries.python import Indexes, of_pip, of_uv
from space_runtime.setup.kit import Problem
from space_runtime.setup.sources import Source

SETTING = "SPACE_REGISTRIES"

_ENTRY = re.compile(r"(?:(pip|npm|apt)=)?([^=/]*(?:/.*)?)")
_SETTING_FIX = (
    "Give `none`, or a list of `auto`, `pip=URL`, `npm=URL`, `apt=URL`, `TOOL=none` and other URLs."
)


def is_switched_off(env: Mapping[str, str]) -> bool:
    return env.get(SETTING, "").strip().lower() == "none"


def learn(env: Mapping[str, str], defaults: Defaults) -> Registries:
    """Blocks. A tool whose settings can't be used gets no registry, rather than the public one."""
    return Registries() if is_switched_off(env) else _Learning(env, defaults).run()


class _Learning:
    def __init__(self, env: Mapping[str, str], defaults: Defaults) -> None:
        self._env = env
        self._defaults = defaults
        self._found = Registries(release=defaults.release)

    def run(self) -> Registries:
        entries = self._env.get(SETTING, "").replace(",", " ").split() or ["auto"]
        named: dict[str, list[str]] = {}
        for number, entry in enumerate(entries, 1):
            with self._noting(f"Entry {number} of {SETTING} is not understood.", _SETTING_FIX):
                if not (parts := _ENTRY.fullmatch(entry)) or entry == "none":
                    raise ValueError
                tool, url = parts[1], parts[2] if "://" in parts[2] else f"https://{parts[2]}"
                if tool:
                    named.setdefault(tool, []).extend([] if parts[2] == "none" else [url])
                elif entry != "auto":
                    self._allow(mirror(url))
        for tool, take in (("pip", self._python), ("npm", self._npm), ("apt", self._apt)):
            if named.get(tool, "auto" in entries):
                what = f"Sandboxes have no registry for {tool}: its settings are unreadable or name no URL."
                with self._noting(what, f"Correct them on the node, or set {SETTING}=auto,{tool}=URL."):
                    take(named.get(tool, []))
        return self._found

    def _python(self, named: list[str]) -> None:
        if named:
            pip = uv = Indexes(mirror(named[0]), tuple(map(mirror, named[1:])))
        else:
            pip, uv = of_pip(self._env), of_uv(self._env)
        self._found.pip = self._indexes(pip.main or uv.main, (pip or uv).extra)
        self._found.uv = self._indexes(uv.main or pip.main, (uv or pip).extra)

    def _indexes(self, main: Mirror | None, extra: tuple[Mirror, ...]) -> list[str]:
        default = self._defaults.pip.rstrip("/")
        indexes = [*([main] if main else [Mirror(default)] if default else []), *extra]
        for index in indexes:
            if index.url.rstrip("/") == default:
                self._allow(Mirror(default), "/")
                self._allow(Mirror(self._defaults.pip_files))
            else:
                # Files lie beside the index. The rest of that host may be something else, such as a forge.
                self._allow(index, re.sub(r"/\+?simple/?$", "/", urlsplit(index.url).path))
        return [index.url for index in indexes] if main or extra else []

    def _npm(self, named: list[str]) -> None:
        default = self._defaults.npm
        scopes = {"": mirror(named[-1].rstrip("/") + "/")} if named else of_npm(self._env, default)
        for each in (({"": Mirror(default)} if default else {}) | scopes).values():
            self._allow(each)
        self._found.npm = {scope: each.url for scope, each in scopes.items()}

    def _apt(self, named: list[str]) -> None:
        archives = Archives() if named else of_apt(self._env, self._defaults.release)
        for url in named:
            archives.mirrors.append(archive := mirror(url))
            archives.sources.append(
                Source(archive.url, urlsplit(url).fragment or self._found.release, ("main",))
            )
        own = [mirror(url) for url in self._defaults.apt]
        for each in archives.mirrors or own:
            self._allow(each)
        if archives.mirrors and _urls(archives.mirrors) != _urls(own):
            self._found.apt, self._found.apt_keys = archives.sources, archives.keys

    def _allow(self, what: Mirror, path: str | None = None) -> None:
        path = (urlsplit(what.url).path if path is None else path).rstrip("/")
        registry = Registry(what.url, what.authorization, (path,) if path else ())
        if not what.authorization.isprintable():
            raise ValueError
        if (registry.place, registry.tls, registry.paths, registry.authorization) not in (
            (each.place, each.tls, each.paths, each.authorization) for each in self._found.allowed
        ):
            self._found.allowed.append(registry)

    @contextmanager
    def _noting(self, what: str, fix: str) -> Iterator[None]:
        """The error's own text is left out, since it may quote a password."""
        try:
            yield
        except (ValueError, LookupError, TypeError, AttributeError, OSError):
            self._found.problems.append(Problem(what, fix))


def _urls(mirrors: list[Mirror]) -> set[str]:
    return {each.url.rstrip("/") for each in mirrors}
