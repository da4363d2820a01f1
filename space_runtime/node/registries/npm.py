"""The node's own settings for npm. `npm config` would hide the tokens, and a node need not have npm."""

import base64
import os
import re
import shutil
from collections.abc import Mapping
from pathlib import Path

from space_runtime.node.registries.logins import Mirror, basic, mirror, read_text, unquoted

_PREFIX = "npm_config_"


def of_npm(env: Mapping[str, str], default: str) -> dict[str, Mirror]:
    """By scope; the main registry has none.

    A token for the default registry is left out. It is somebody's own, to publish with, and no mirror's.
    """
    settings = _settings(env)
    urls = {
        key.removesuffix("registry").removesuffix(":"): url
        for key, url in settings.items()
        if url and re.fullmatch(r"(@[\w.-]+:)?registry", key)
    }
    found = {scope: mirror(url.rstrip("/") + "/") for scope, url in urls.items()}
    return {
        scope: Mirror(each.url, each.authorization or _authorization(settings, each.url))
        for scope, each in found.items()
        if each.url != default
    }


def _settings(env: Mapping[str, str]) -> dict[str, str]:
    given = {
        key if (key := name[len(_PREFIX) :]).startswith("//") else key.lower(): value
        for name, value in env.items()
        if name.lower().startswith(_PREFIX) and value
    }
    home = env.get("HOME") or os.path.expanduser("~")
    own = _read(Path(given.get("userconfig") or f"{home}/.npmrc"), env) | given
    node = shutil.which("node", path=env.get("PATH"))
    prefix = own.get("prefix") or (Path(node).resolve().parents[1] if node else "/usr/local")
    # Debian's npm keeps its own in /etc.
    shared = [own["globalconfig"]] if "globalconfig" in own else ["/etc/npmrc", f"{prefix}/etc/npmrc"]
    return {key: value for path in shared for key, value in _read(Path(path), env).items()} | own


def _read(path: Path, env: Mapping[str, str]) -> dict[str, str]:
    text = re.sub(r"\$\{(\w+)\??\}", lambda name: env.get(name[1], ""), read_text(path))
    pairs = re.findall(r"(?m)^[ \t]*([^#;\s=][^=\n]*?)[ \t]*=[ \t]*(.*?)(?:[ \t]+[#;].*)?[ \t]*$", text)
    return {key: unquoted(value) for key, value in pairs}


def _authorization(settings: dict[str, str], url: str) -> str:
    """As npm does, the longest start of the address that has one."""
    place = url.partition(":")[2].rstrip("/")
    while len(place) > 2:
        for start in (f"{place}/:", f"{place}:"):
            if token := settings.get(f"{start}_authToken"):
                return f"Bearer {token}"
            if encoded := settings.get(f"{start}_auth"):
                return f"Basic {encoded}"
            if password := settings.get(f"{start}_password"):
                return basic(settings.get(f"{start}username", ""), base64.b64decode(password).decode())
        place = place.rpartition("/")[0]
    return ""
