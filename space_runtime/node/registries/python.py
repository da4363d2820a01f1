"""The node's own settings for pip and uv."""

import configparser
import os
import re
import sys
import tomllib
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from space_runtime.node.registries.logins import Login, Mirror, basic, mirror, read_logins, read_text

_NAMED = re.compile(r"(?:([\w.-]+)=)?(.*)")


@dataclass(frozen=True)
class Indexes:
    main: Mirror | None = None
    extra: tuple[Mirror, ...] = ()

    def __bool__(self) -> bool:
        return bool(self.main or self.extra)


def of_pip(env: Mapping[str, str]) -> Indexes:
    chosen, home = env.get("PIP_CONFIG_FILE"), _home(env)
    files = [*(folder / "pip/pip.conf" for folder in _system_folders(env)), Path("/etc/pip.conf")]
    if not (chosen and os.path.exists(chosen)):
        files += [home / ".pip/pip.conf", _user_folder(env) / "pip/pip.conf"]
    files += [Path(sys.prefix, "pip.conf"), *([Path(chosen)] if chosen else [])]
    sections: dict[str, dict[str, str]] = {"global": {}, "install": {}}
    for path in [] if chosen == os.devnull else files:
        parser = configparser.RawConfigParser(strict=False)
        try:
            parser.read_string(read_text(path))
        except configparser.Error:
            raise ValueError("Not an INI file.") from None
        for name in filter(parser.has_section, sections):
            sections[name] |= {key.replace("_", "-"): value for key, value in parser.items(name)}
    settings = sections["global"] | sections["install"]
    main = env.get("PIP_INDEX_URL") or settings.get("index-url")
    extra = (env.get("PIP_EXTRA_INDEX_URL") or settings.get("extra-index-url", "")).split()
    logins = _logins(env)
    return Indexes(
        mirror(main, logins) if main else None, tuple(mirror(url, logins) for url in extra if _is_web(url))
    )


def of_uv(env: Mapping[str, str]) -> Indexes:
    """Each list has what counts most first."""
    mains = [env[name] for name in ("UV_DEFAULT_INDEX", "UV_INDEX_URL") if env.get(name)]
    extra = f"{env.get('UV_INDEX', '')} {env.get('UV_EXTRA_INDEX_URL', '')}".split()
    for settings in _uv_files(env):
        for index in settings.get("index", []):
            named = f"{index['name']}={index['url']}" if "name" in index else index["url"]
            if not index.get("explicit"):
                (mains if index.get("default") else extra).append(named)
        for table in (settings.get("pip", {}), settings):
            mains += [table["index-url"]] if "index-url" in table else []
            extra += table.get("extra-index-url", [])
    logins = _logins(env)

    def read(text: str) -> Mirror:
        name, url = parts.groups() if (parts := _NAMED.fullmatch(text)) else (None, text)
        found, prefix = mirror(url, logins), f"UV_INDEX_{re.sub(r'[^A-Z0-9]', '_', (name or '').upper())}"
        if password := env.get(f"{prefix}_PASSWORD"):
            return Mirror(found.url, basic(env.get(f"{prefix}_USERNAME", ""), password))
        return found

    return Indexes(read(mains[0]) if mains else None, tuple(read(url) for url in extra if _is_web(url)))


def _uv_files(env: Mapping[str, str]) -> list[dict[str, Any]]:
    if chosen := env.get("UV_CONFIG_FILE"):
        files = [Path(chosen)]
    else:
        system = [folder / "uv/uv.toml" for folder in (*_system_folders(env), Path("/etc"))]
        files = [_user_folder(env) / "uv/uv.toml", *[path for path in system if os.path.exists(path)][:1]]
    return [tomllib.loads(read_text(path)) for path in files]


def _is_web(url: str) -> bool:
    return bool(re.search(r"(^|=)https?://", url))


def _logins(env: Mapping[str, str]) -> list[Login]:
    return read_logins(Path(env.get("NETRC") or _home(env) / ".netrc"))


def _home(env: Mapping[str, str]) -> Path:
    return Path(env.get("HOME") or os.path.expanduser("~"))


def _user_folder(env: Mapping[str, str]) -> Path:
    return Path(env.get("XDG_CONFIG_HOME") or _home(env) / ".config")


def _system_folders(env: Mapping[str, str]) -> list[Path]:
    return [Path(folder) for folder in (env.get("XDG_CONFIG_DIRS") or "/etc/xdg").split(":") if folder]
