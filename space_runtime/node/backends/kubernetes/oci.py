"""Folders as an OCI image of one layer. The same folders give the same bytes."""

import hashlib
import json
import os
import platform
import tarfile
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any

import zstandard

MANIFEST_TYPE = "application/vnd.oci.image.manifest.v1+json"

_CONFIG_TYPE = "application/vnd.oci.image.config.v1+json"
_LAYER_TYPE = "application/vnd.oci.image.layer.v1.tar+zstd"
_BUFFER = 1024 * 1024


@dataclass(frozen=True)
class Image:
    manifest: bytes
    config: bytes
    layer_digest: str
    layer_size: int


def architecture() -> str:
    return {"x86_64": "amd64", "aarch64": "arm64"}.get(platform.machine(), platform.machine())


def digest_of(content: bytes) -> str:
    return f"sha256:{hashlib.sha256(content).hexdigest()}"


def build(folders: dict[str, Path], layer: IO[bytes], progress: Callable[[int], None]) -> Image:
    """`folders` are by their place in the image. `progress` gets the number of bytes read so far."""
    packed = _Hashing(layer.write)
    sink: Any = packed
    with zstandard.ZstdCompressor(level=3).stream_writer(sink, closefd=False) as packer:
        sink = raw = _Hashing(packer.write)
        with tarfile.TarFile(
            fileobj=sink, mode="w", format=tarfile.PAX_FORMAT, copybufsize=_BUFFER
        ) as archive:
            for place, folder in sorted(folders.items()):
                for path in _walk(folder):
                    if (name := os.path.relpath(Path(place, path.relative_to(folder)), "/")) != ".":
                        _add(archive, path, name)
                        progress(raw.size)
    root = {"type": "layers", "diff_ids": [raw.digest]}
    config = _encode({"architecture": architecture(), "os": "linux", "config": {}, "rootfs": root})
    manifest = {
        "schemaVersion": 2,
        "mediaType": MANIFEST_TYPE,
        "config": {"mediaType": _CONFIG_TYPE, "digest": digest_of(config), "size": len(config)},
        "layers": [{"mediaType": _LAYER_TYPE, "digest": packed.digest, "size": packed.size}],
    }
    return Image(_encode(manifest), config, packed.digest, packed.size)


def _walk(path: Path) -> Iterator[Path]:
    yield path
    if path.is_dir() and not path.is_symlink():
        for name in sorted(os.listdir(path), key=os.fsencode):
            yield from _walk(path / name)


def _add(archive: tarfile.TarFile, path: Path, name: str) -> None:
    entry = archive.gettarinfo(path, name)
    entry.uname = entry.gname = ""
    # A float would round the time, and the file would then differ from the template's.
    entry.mtime, nanoseconds = divmod(path.lstat().st_mtime_ns, 10**9)
    if nanoseconds:
        entry.pax_headers = {"mtime": f"{entry.mtime}.{nanoseconds:09}"}
    if entry.isreg():
        with path.open("rb") as content:
            archive.addfile(entry, content)
    else:
        archive.addfile(entry)


def _encode(document: dict[str, Any]) -> bytes:
    return json.dumps(document, separators=(",", ":")).encode()


class _Hashing:
    def __init__(self, write: Callable[[bytes], int]) -> None:
        self.size = 0
        self._write, self._hash = write, hashlib.sha256()

    @property
    def digest(self) -> str:
        return f"sha256:{self._hash.hexdigest()}"

    def tell(self) -> int:
        return self.size

    def write(self, data: bytes) -> int:
        self.size += len(data)
        self._hash.update(data)
        self._write(data)
        return len(data)
