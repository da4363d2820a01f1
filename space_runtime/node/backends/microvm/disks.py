"""Making disk images. The host writes them with ordinary programs, and never mounts one."""

import hashlib
import logging
import os
import re
import subprocess
from pathlib import Path
from typing import IO

from space_runtime.node.backends.base import BackendError
from space_runtime.node.limits import MIB
from space_runtime.setup import microvm
from space_runtime.setup.cache import locked, write_atomically

log = logging.getLogger(__name__)
log.setLevel(logging.INFO)

# Saved memory remembers where each file lay on these disks, so equal trees must give equal bytes on any node.
_SQUASH = ("-noappend", "-comp", "lz4", "-mkfs-time", "0", "-no-exports", "-xattrs", "-mem", "128M")
_EXT4 = (
    "-q",
    "-F",
    "-text4",
    "-m0",
    "-i8192",
    "-b4096",
    "-Elazy_itable_init=1,lazy_journal_init=1,nodiscard",
)
_WORTH_TELLING = 5000


def read_only(kit: Path, tree: Path) -> tuple[Path, str]:
    """The image of a public tree, and its digest. Blocks, for seconds if it has to be made."""
    # It lies beside the tree, which has other owners for other users of the cache.
    image = tree.with_suffix(f".{kit.name}.squashfs")
    digest = image.with_suffix(".digest")
    if not (digest.exists() and image.exists()):
        with locked(image.with_suffix(".lock")):
            if not (digest.exists() and image.exists()):
                _run(kit, "usr/bin/mksquashfs", str(tree), str(image), *_SQUASH)
                image.chmod(0o644)
                with image.open("rb") as file:
                    os.fsync(file.fileno())
                    write_atomically(digest, hashlib.file_digest(file, "sha256").hexdigest())
    return image, digest.read_text()


def make_empty(kit: Path, disk: Path, size_mb: int) -> None:
    """It appears all at once, and takes room only as it is written. Blocks."""
    draft = disk.with_suffix(".draft")
    with draft.open("wb") as file:
        file.truncate(size_mb * MIB)
    _run(kit, "mke2fs", *_EXT4, str(draft))
    draft.rename(disk)


def _run(kit: Path, program: str, *arguments: str) -> None:
    # The loader would split a path at a colon.
    with subprocess.Popen(
        [*microvm.command(".", program), *arguments],
        cwd=kit / "tools",
        env={"MKE2FS_CONFIG": "etc/mke2fs.conf"},
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        errors="replace",
    ) as tool:
        last = _tell_progress(tool.stdout) if tool.stdout else ""
    if tool.returncode:
        raise BackendError(f"A disk could not be made. {last}")


def _tell_progress(output: IO[str]) -> str:
    """Returns the last line."""
    told, last = -1, ""
    for row in output:
        last = row.strip() or last
        bar = re.search(r"\d+/(\d+) +(\d+)%", row)
        if bar and int(bar[1]) > _WORTH_TELLING and (fifths := int(bar[2]) // 20) > told:
            told = fifths
            log.info("Making the template's disk for microVMs: %d%%", 20 * fifths)
    return last
