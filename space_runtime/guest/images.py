"""`space-unpack-image PARTS ROOT`: turns an OCI image into a root file system, in a sandbox, as root.

PARTS holds `archive`, or else `config` and the layers `0`, `1` and so on.
"""

import hashlib
import json
import os
import platform
import posixpath
import re
import shutil
import subprocess
import sys
import tarfile
from pathlib import Path
from typing import Any

from space_runtime.furnishing import furnish
from space_runtime.guest.account import VARIABLES_FILE
from space_runtime.guest.image_layers import apply_layer

_MAX_JSON_BYTES = 4 * 1024 * 1024
_MAX_LAYERS = 200
_MAX_NESTING = 4
_ZSTD = b"\x28\xb5\x2f\xfd"
_ARCHITECTURE = {"x86_64": "amd64", "aarch64": "arm64"}.get(platform.machine(), platform.machine())
# A session runs as `user`, whoever the image was made for.
_NOT_TAKEN = ("HOME", "USER", "LOGNAME", "HOSTNAME")


class BadImage(Exception):
    pass


def _json(path: Path) -> Any:
    if path.stat().st_size > _MAX_JSON_BYTES:
        raise BadImage("One of its manifests is too large.")
    return json.loads(path.read_bytes())


def _without_zstd(path: Path) -> Path:
    with path.open("rb") as file:
        if file.read(4) != _ZSTD:
            return path
    plain = path.with_name(f"{path.name}.plain")
    subprocess.run(["zstd", "-dqf", path, "-o", plain], check=True)
    return plain


class _Archive:
    """As `docker save`, `podman save` or `skopeo copy` writes it. Its names never become paths."""

    def __init__(self, parts: Path) -> None:
        self._files: dict[str, Path] = {}
        self._links: dict[str, str] = {}
        with tarfile.open(_without_zstd(parts / "archive"), "r|*") as tar:
            for number, member in enumerate(tar):
                name = posixpath.normpath(member.name)
                if member.issym() or member.islnk():
                    folder = posixpath.dirname(name) if member.issym() else ""
                    self._links[name] = posixpath.normpath(posixpath.join(folder, member.linkname))
                elif member.isreg() and (content := tar.extractfile(member)):
                    self._files[name] = parts / f"member-{number}"
                    with self._files[name].open("wb") as copy:
                        shutil.copyfileobj(content, copy)

    def image(self) -> tuple[Path, list[Path]]:
        if "index.json" in self._files:
            manifest = self._manifest(_json(self._files["index.json"]))
            return self._blob(manifest["config"]), [self._blob(layer) for layer in manifest["layers"]]
        if "manifest.json" not in self._files:
            raise BadImage("It has no index.json or manifest.json. Make it with `docker save`.")
        images = _json(self._files["manifest.json"])
        if len(images) != 1:
            raise BadImage(f"It holds {len(images)} images. Save just one.")
        return self._file(images[0]["Config"]), [self._file(name) for name in images[0]["Layers"]]

    def _manifest(self, found: Any) -> Any:
        for _ in range(_MAX_NESTING):
            if "manifests" not in found:
                break
            ours = {
                each["digest"]: each
                for each in found["manifests"]
                if each.get("platform", {}).get("architecture", _ARCHITECTURE) == _ARCHITECTURE
            }
            if len(ours) != 1:
                raise BadImage(f"It holds {len(ours)} images for {_ARCHITECTURE}. Save just one.")
            found = _json(self._blob(*ours.values()))
        return found

    def _blob(self, descriptor: Any) -> Path:
        algorithm, _, digest = descriptor["digest"].partition(":")
        with (path := self._file(f"blobs/{algorithm}/{digest}")).open("rb") as file:
            if hashlib.file_digest(file, algorithm).hexdigest() != digest:
                raise BadImage(f"Its part {digest[:12]} is damaged.")
        return path

    def _file(self, name: str) -> Path:
        if found := self._files.get(self._links.get(name := posixpath.normpath(name), name)):
            return found
        raise BadImage(f"It lacks its part {name!r}.")


def _unpack(parts: Path, root: Path) -> None:
    if (parts / "archive").exists():
        print("Opening the archive", flush=True)
        config_file, layers = _Archive(parts).image()
    else:
        config_file, layers = parts / "config", sorted(parts.glob("[0-9]*"), key=lambda path: int(path.name))
    config = _json(config_file)
    made_for = f"{config.get('os', 'linux')}/{config.get('architecture', _ARCHITECTURE)}"
    if made_for != f"linux/{_ARCHITECTURE}":
        raise BadImage(f"It is for {made_for[:50]}, and this node runs linux/{_ARCHITECTURE}.")
    if len(layers) > _MAX_LAYERS:
        raise BadImage(f"It has over {_MAX_LAYERS} layers.")
    files = [_without_zstd(path).open("rb") for path in layers]
    root.mkdir()
    # From here no link or `..` leads out of the image, and nothing more can be imported.
    os.chroot(root)
    os.chdir("/")
    for number, file in enumerate(files, start=1):
        print(f"Unpacking layer {number} of {len(files)}", flush=True)
        with file:
            apply_layer(file)
    if not os.path.exists("/bin/sh"):
        raise BadImage("It has no /bin/sh, which commands and terminals need.")
    furnish(int(os.environ["SUDO_UID"]))
    with open(VARIABLES_FILE, "a", errors="replace") as variables:
        for entry in (config.get("config") or {}).get("Env") or ():
            if (found := re.fullmatch(r"(\w+)=([^\0\n]*)", entry)) and found[1] not in _NOT_TAKEN:
                variables.write(f'\n{found[1]}="{found[2]}"')
        variables.write("\n")


def main() -> None:
    os.umask(0o022)
    try:
        _unpack(Path(sys.argv[1]), Path(sys.argv[2]))
    except BadImage as error:
        sys.exit(f"The image can't be used. {error}")
    except Exception as error:
        sys.exit(f"The image can't be unpacked. {type(error).__name__}: {str(error)[:500]}")
