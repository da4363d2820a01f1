"""A session's files on the node: its writable layer, the disk below it, and the root made of it."""

import os
import shutil
import subprocess
from collections.abc import Callable
from contextlib import ExitStack, suppress
from pathlib import Path

from space_runtime.host import libc, namespaces
from space_runtime.layer import InUse, Layer, remove_tree
from space_runtime.node.limits import MIB
from space_runtime.store import Vault

_BALLAST_FILES, _BALLAST_FILE_BYTES = 16, 32 * 1024
_TOOL_PATH = "/usr/sbin:/usr/bin:/sbin:/bin"
# Room to grow and spare superblocks would be nearly all that is written, and nothing here uses them.
_MKFS = (
    *("mkfs.ext4", "-q", "-m0", "-i8192", "-Osparse_super2,^resize_inode"),
    "-Elazy_itable_init=1,lazy_journal_init=1,nodiscard,num_backup_sb=0",
)
# With `discard`, what the session deletes is given back to the host.
_MOUNT = ("mount", "--no-mtab", "-t", "ext4", "-o", "loop,discard,noinit_itable,noatime")


# Snapshots, the database and other sessions need this much of the node's disk.
HOST_RESERVE = 512 * 2**20


class Workspace:
    """Every method blocks."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.root = folder / "root"
        # For a backend that holds the layer in its own way.
        self.kept = folder / "kept"
        self._image = folder / "disk.img"
        self._disk = folder / "disk"
        self._shifted = folder / "shifted-template", folder / "shifted-disk"
        self._ballast = self._disk / "ballast"
        self.layer = Layer(self._disk / "upper")

    @property
    def has_own_disk(self) -> bool:
        return self._image.exists()

    def create(self, own_disk_mb: int | None) -> None:
        """A fixed-size disk image enforces the disk limit, but only the machine's root can mount one."""
        self._disk.mkdir(parents=True)
        if own_disk_mb:
            with self._image.open("xb") as image:
                image.truncate(own_disk_mb * MIB)
            _tool(*_MKFS, str(self._image))
        self.attach()
        (self._disk / "upper").mkdir()
        (self._disk / "upper").chmod(0o755)

    def attach(self) -> None:
        if self.has_own_disk and not self._disk.is_mount():
            _tool(*_MOUNT, str(self._image), str(self._disk))

    def mount_root(self, template: Path, id_map: str | None) -> None:
        disk = self._disk
        shutil.rmtree(self._ballast, ignore_errors=True)
        self.root.mkdir(exist_ok=True)
        (disk / "work").mkdir(exist_ok=True)
        with ExitStack() as stack:

            def handle(folder: Path) -> str:
                # Keeps the host's paths out of the sandbox's mount table, and commas out of the options.
                fd = os.open(folder, os.O_PATH)
                stack.callback(os.close, fd)
                return f"/proc/self/fd/{fd}"

            if id_map:
                users = namespaces.open_user_namespace(id_map)
                stack.callback(os.close, users)
                for source, shifted in zip((template, disk), self._shifted, strict=True):
                    shifted.mkdir(exist_ok=True)
                    libc.bind_with_mapped_ids(source, shifted, users)
                    stack.callback(libc.unmount, shifted)
                template, disk = self._shifted
            lower, upper, work = map(handle, (template, disk / "upper", disk / "work"))
            layers = f"lowerdir={lower},upperdir={upper},workdir={work}"
            # Without an index or redirects, the upper folder alone says everything and can be edited.
            libc.mount("overlay", self.root, "overlay", libc.MS_NODEV, f"{layers},userxattr,index=off")
        self._take_on_ballast()
        self.layer.track(self.root)

    def _take_on_ballast(self) -> None:
        """Room that the session can't fill, so that the overlay can be mounted again on a full layer."""
        if self.has_own_disk:
            with suppress(OSError):
                self._ballast.mkdir(exist_ok=True)
                for number in range(_BALLAST_FILES):
                    with (self._ballast / str(number)).open("wb") as file:
                        os.posix_fallocate(file.fileno(), 0, _BALLAST_FILE_BYTES)

    def unmount_root(self) -> None:
        for place in (self.root, *self._shifted):
            libc.unmount(place)

    def fill(self, vault: Vault, tree: str | None) -> None:
        """Make the layer equal to a stored one. The root must not be mounted."""
        shutil.rmtree(self._ballast, ignore_errors=True)
        self.layer.apply(vault, tree)

    def host_is_full(self, needed: int = HOST_RESERVE) -> bool:
        return shutil.disk_usage(self.folder).free < needed

    def used_bytes(self, in_use: Callable[[], InUse]) -> int:
        """This also brings the layer's count of names up to date."""
        if not self.has_own_disk:
            return self.layer.used_bytes(in_use)
        self.layer.used_bytes()
        return shutil.disk_usage(self._disk).used

    def is_full(self) -> bool:
        """Only a disk of its own can be."""
        if not self.has_own_disk:
            return False
        status = os.statvfs(self._disk)
        return status.f_bavail * status.f_frsize < MIB or not status.f_favail

    def remove(self) -> None:
        self.layer.close()
        self.unmount_root()
        libc.unmount(self._disk)
        self._image.unlink(missing_ok=True)
        remove_tree(self._disk)
        remove_tree(self.kept)


def can_make_disk_images(scratch: Path) -> bool:
    trial = Workspace(scratch)
    trial.remove()
    try:
        trial.create(own_disk_mb=16)
    except OSError:
        return False
    finally:
        trial.remove()
    return True


def _tool(*argv: str) -> None:
    result = subprocess.run(argv, env={"PATH": _TOOL_PATH}, stdin=subprocess.DEVNULL, capture_output=True)
    if result.returncode:
        raise OSError(f"{argv[0]} failed: {result.stderr.decode(errors='replace').strip()}")
