"""What microVMs need besides a template: a monitor, tools to make disks, a kernel and an initramfs."""

import lzma
import os
import platform
import re
import shutil
import subprocess
from collections.abc import Mapping
from pathlib import Path

from space_runtime.setup.apt import Apt
from space_runtime.setup.cache import Progress, fingerprint, private_folder
from space_runtime.setup.guest_tree import GUEST_COMMAND, GUEST_PLACE, INTERPRETER_PLACE
from space_runtime.setup.kit import SetupError

EMULATION_SETTING = "SPACE_MICROVM_EMULATION"

_TOOLS = ("qemu-system-x86", "squashfs-tools", "e2fsprogs", "busybox-static")
_KERNEL = "linux-image-cloud-amd64"
_DRIVERS = ("virtio_mmio", "virtio_blk", "virtio_console", "virtio_balloon", "squashfs", "overlay", "ext4")
_UNUSED = ("usr/share/doc", "usr/share/locale", "usr/share/man", "usr/share/iso-codes")
# All else is left to the guest, whose version a snapshot records.
_INIT = f"""#!/busybox sh
set -e
for driver in /drivers/*; do /busybox insmod "$driver"; done
/busybox mount -t devtmpfs devtmpfs /dev
/busybox mount -t squashfs -o ro /dev/vdb {INTERPRETER_PLACE}
/busybox mount -t squashfs -o ro /dev/vdc {GUEST_PLACE}
exec /busybox env -i LC_ALL=C {" ".join(GUEST_COMMAND)} microvm
"""


def may_emulate(environ: Mapping[str, str]) -> bool:
    return environ.get(EMULATION_SETTING) == "1"


def is_wanted(environ: Mapping[str, str]) -> bool:
    """Not by default, as it would add to every first start."""
    if names := environ.get("SPACE_BACKENDS"):
        return "microvm" in map(str.strip, names.split(","))
    return may_emulate(environ)


def folder_in(cache: Path) -> Path:
    return cache / "helpers" / f"microvm-{fingerprint(_TOOLS, _KERNEL, _DRIVERS, _INIT)}"


def command(root: str, program: str) -> list[str]:
    """Runs one of the fetched programs on its own libraries, when the folder `tools` is at `root`."""
    libraries = f"{root}/lib/x86_64-linux-gnu:{root}/usr/lib/x86_64-linux-gnu"
    return [f"{root}/loader", "--inhibit-cache", "--library-path", libraries, f"{root}/{program}"]


def fetch(folder: Path, apt: Apt, progress: Progress) -> None:
    """The folder appears all at once, with `tools`, `kernel` and `initramfs`."""
    if platform.machine() != "x86_64" or "UBUNTU_CODENAME" in platform.freedesktop_os_release():
        raise SetupError("They come from Debian's packages for x86_64.", "Use such a machine for this node.")
    draft = private_folder(folder.parent) / ".microvm.draft"
    shutil.rmtree(draft, ignore_errors=True)
    (tools := draft / "tools").mkdir(parents=True)
    try:
        packages = apt.download(_TOOLS)
        progress("Unpacking QEMU")
        _unpack(packages, tools)
        for unused in _UNUSED:
            shutil.rmtree(tools / unused, ignore_errors=True)
        for name, pattern in (("loader", "x86_64-linux-gnu/ld-linux-x86-64.so.2"), ("mke2fs", "sbin/mke2fs")):
            (tools / name).symlink_to(_find(tools, pattern).relative_to(tools))
        (tools / "dev").mkdir(exist_ok=True)
        (tools / "vm").mkdir()
        packages = [package for package in apt.download([_KERNEL]) if package.name.startswith("linux-")]
        progress("Making a kernel and an initramfs for microVMs")
        _unpack(packages, linux := draft / "linux")
        _find(linux, "vmlinuz*").rename(draft / "kernel")
        _make_initramfs(draft, linux, _find(tools, "bin/busybox"))
    except subprocess.CalledProcessError as error:
        raise SetupError(f"{error.cmd[0]} failed.", "Check that the cache folder has 600 MB free.") from None
    shutil.rmtree(linux)
    for name, mode in (("tools", 0o755), ("tools/dev", 0o755), ("kernel", 0o644), ("initramfs", 0o644)):
        (draft / name).chmod(mode)
    os.sync()
    draft.rename(folder)


def _unpack(packages: list[Path], into: Path) -> None:
    for package in packages:
        subprocess.run(["dpkg-deb", "-x", package, into], check=True, umask=0o022)


def _find(folder: Path, pattern: str) -> Path:
    if found := next((path for path in folder.rglob(pattern) if not path.is_symlink()), None):
        return found
    raise SetupError(f"The packages hold no {pattern}.", "Use Debian 12 or later.")


def _make_initramfs(draft: Path, linux: Path, busybox: Path) -> None:
    root = draft / "initramfs.tree"
    for name in ("drivers", "dev", INTERPRETER_PLACE, GUEST_PLACE):
        (root / name.lstrip("/")).mkdir(parents=True)
    for number, (name, driver) in enumerate(_drivers(linux).items()):
        (root / "drivers" / f"{number:02}-{name}.ko").write_bytes(driver)
    shutil.copy(busybox, root / "busybox")
    (root / "init").write_text(_INIT)
    (root / "init").chmod(0o755)
    names = "".join(f"{path.relative_to(root)}\n" for path in sorted(root.rglob("*")))
    with (draft / "initramfs").open("wb") as archive:
        pack = [str(busybox), "cpio", "-o", "-H", "newc", "-R", "0:0"]
        subprocess.run(
            pack, input=names.encode(), stdout=archive, stderr=subprocess.DEVNULL, cwd=root, check=True
        )
    shutil.rmtree(root)


def _drivers(linux: Path) -> dict[str, bytes]:
    """Each after those that it needs. One that has no file is part of the kernel."""
    files = {path.name.partition(".")[0].replace("-", "_"): path for path in linux.rglob("*.ko*")}
    ordered: dict[str, bytes] = {}

    def add(name: str) -> None:
        if name in files and name not in ordered:
            driver = files[name].read_bytes()
            driver = lzma.decompress(driver) if files[name].suffix == ".xz" else driver
            for needed in re.findall(rb"\0depends=([^\0]*)", driver)[0].decode().split(","):
                add(needed.replace("-", "_"))
            ordered[name] = driver

    for name in _DRIVERS:
        add(name)
    return ordered
