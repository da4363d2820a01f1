"""The node's own apt sources for the base template's release, with their passwords and signing keys."""

import hashlib
import os
import re
import shlex
import shutil
import subprocess
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path

from space_runtime.node.registries.logins import Mirror, mirror, read_logins, read_text
from space_runtime.setup.sources import Source, of_distribution, read_sources

_PLACES = {
    "list": "sourcelist/f",
    "parts": "sourceparts/d",
    "logins": "netrc/f",
    "login_parts": "netrcparts/d",
    "keys": "trusted/f",
    "key_parts": "trustedparts/d",
}
_COMPONENTS = ("main", "universe", "contrib", "non-free", "non-free-firmware", "restricted", "multiverse")


@dataclass
class Archives:
    sources: list[Source] = field(default_factory=list)
    mirrors: list[Mirror] = field(default_factory=list)
    keys: dict[str, bytes] = field(default_factory=dict)


def of_apt(env: Mapping[str, str], release: str) -> Archives:
    found = Archives()
    if not (release and (places := _places(env))):
        return found
    logins = read_logins(places["logins"], *sorted(places["login_parts"].glob("*.conf")))
    trusted = [places["keys"], *sorted(places["key_parts"].glob("*"))]
    listed = read_sources(places["list"], places["parts"])
    for source in of_distribution(listed, release, ()):
        # Another release's packages would break the template.
        if source.suite.partition("-")[0] != release or not (url := _web_address(source.uri)):
            continue
        same = (each for each in listed if (each.uri, each.suite) == (source.uri, source.suite))
        offered = {name for each in same for name in each.components}
        options = dict(source.options)
        if signers := _signers(options.pop("signed-by", ""), trusted, found.keys):
            options["signed-by"] = signers
        found.mirrors.append(archive := mirror(url, logins))
        components = tuple(name for name in _COMPONENTS if name in offered)
        found.sources.append(
            replace(source, uri=archive.url, components=components, options=tuple(options.items()))
        )
    return found


def _places(env: Mapping[str, str]) -> dict[str, Path]:
    if not (program := shutil.which("apt-config")):
        return {}
    query = [word for name, key in _PLACES.items() for word in (name, f"Dir::Etc::{key}")]
    answer = subprocess.run([program, "shell", *query], env=env, capture_output=True, text=True).stdout
    told = dict(word.split("=", 1) for word in shlex.split(answer))
    return {name: Path(told.get(name, os.devnull)) for name in _PLACES}


def _web_address(uri: str) -> str | None:
    """Cloud images name a file that lists their mirrors, best first."""
    if uri.startswith("mirror+file:"):
        uri = read_text(Path("/", uri.removeprefix("mirror+file:").lstrip("/")))
    return web[0] if (web := re.search(r"(?m)^https?://\S+", uri)) else None


def _signers(signed_by: str, trusted: list[Path], keys: dict[str, bytes]) -> str:
    """The option as a sandbox needs it. The keyrings that it names are added to `keys`."""
    if "BEGIN PGP" in signed_by:
        return signed_by
    words = signed_by.replace(",", " ").split()
    keyrings = [Path(word) for word in words if word.startswith("/")]
    signers = [word for word in words if not word.startswith("/")]
    for path in keyrings or [path for path in trusted if path.suffix in (".gpg", ".asc")]:
        with suppress(OSError):
            if key := path.read_bytes():
                name = hashlib.sha256(key).hexdigest()[:16] + (".asc" if path.suffix == ".asc" else ".gpg")
                keys[name] = key
                signers.append(f"{{keys}}/{name}")
    return " ".join(signers)
