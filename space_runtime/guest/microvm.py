"""The first program of a microVM: it builds the sandbox's root, and then runs the guest there.

The initramfs has loaded the drivers, and mounted the interpreter and the guest where they belong.
"""

import asyncio
import fcntl
import os
import resource
import select
import socket
import stat
import struct
import time
from pathlib import Path

from space_runtime.furnishing import HOSTNAME
from space_runtime.guest import main as guest
from space_runtime.guest.deputy import Deputy
from space_runtime.guest.layer.scanner import Source
from space_runtime.guest.quarters import Quarters, counters
from space_runtime.host import libc
from space_runtime.wire import Message

_MS_RDONLY, _MS_NOATIME, _MS_MOVE = 0x1, 0x400, 0x2000
_CLONE_NEWPID, _PR_CAPBSET_DROP, _PR_SET_NO_NEW_PRIVS = 0x20000000, 24, 38
_SIOCSIFFLAGS, _IFF_UP = 0x8914, 1
_RNDADDENTROPY, _RNDRESEEDCRNG = 0x40085203, 0x5207
_POWER_OFF = 0x4321FEDC
# Those that every backend gives, by number.
_CAPABILITIES = {0, 1, 3, 4, 5, 6, 7, 8, 10, 18, 19, 29}
_DEVICES = {
    "null": (1, 3),
    "zero": (1, 5),
    "full": (1, 7),
    "random": (1, 8),
    "urandom": (1, 9),
    "tty": (5, 0),
}
_SETTINGS = {
    "kernel/printk": "0",
    # What a machine that dies has not written is lost.
    "vm/dirty_expire_centisecs": "300",
    "vm/dirty_writeback_centisecs": "200",
    "fs/inotify/max_user_watches": "1048576",
}


class VirtualMachine(Quarters):
    """All processes but the guest are in one cgroup, which the sandbox has no path to."""

    def __init__(self, upper: int, cgroup: int) -> None:
        self._upper = upper
        self._cgroup = Path(f"/proc/self/fd/{cgroup}")

    def deputy(self) -> Deputy:
        return Deputy(self, Source(self._upper, is_upper=True))

    def admit(self) -> None:
        (self._cgroup / "cgroup.procs").write_text("0")

    def limit(self, max_processes: int) -> None:
        """The cgroup does it, for root too."""

    def configure(self, hello: Message) -> None:
        (self._cgroup / "pids.max").write_text(str(hello["max_processes"]))

    async def hold(self) -> None:
        (self._cgroup / "cgroup.freeze").write_text("1")
        while not counters(self._cgroup / "cgroup.events").get("frozen"):
            await asyncio.sleep(0.002)

    def release(self, order: Message) -> None:
        """The machine's clock stood still while it was saved, and its forks have its random state."""
        time.clock_settime(time.CLOCK_REALTIME, order["time"])
        entropy = bytes.fromhex(order["entropy"])
        with open("/dev/urandom", "wb") as pool:
            fcntl.ioctl(pool, _RNDADDENTROPY, struct.pack("ii", 8 * len(entropy), len(entropy)) + entropy)
            fcntl.ioctl(pool, _RNDRESEEDCRNG)
        (self._cgroup / "cgroup.freeze").write_text("0")

    def usage(self) -> Message:
        held, disk = counters(self._cgroup / "memory.stat"), os.statvfs(self._upper)
        return {
            "memory_bytes": held.get("anon", 0) + held.get("shmem", 0),
            "disk_bytes": (disk.f_blocks - disk.f_bfree) * disk.f_frsize,
        }

    def out_of_memory_kills(self) -> int:
        return counters(self._cgroup / "memory.events").get("oom_kill", 0)


def main() -> None:
    os.umask(0o022)
    for place, kind in (("/proc", "proc"), ("/sys", "sysfs"), ("/cgroup", "cgroup2")):
        _mount(kind, place, kind)
    for name, value in _SETTINGS.items():
        Path("/proc/sys", name).write_text(value)
    words = (word.partition("=") for word in Path("/proc/cmdline").read_text().split())
    sizes = {name.removeprefix("space."): value for name, _, value in words}
    Path("/cgroup/cgroup.subtree_control").write_text("+memory +pids")
    os.mkdir("/cgroup/sandbox")
    Path("/cgroup/sandbox/memory.max").write_text(sizes["memory"])
    _build_root(sizes)
    quarters = VirtualMachine(*(os.open(path, os.O_RDONLY) for path in ("/disk/upper", "/cgroup/sandbox")))
    link = _open_link()
    _set_up_loopback()
    os.chdir("/root")
    libc.mount(".", "/", "none", _MS_MOVE)
    os.chroot(".")
    # The kernel's own threads are none of the sandbox's processes.
    libc.call("unshare", _CLONE_NEWPID)
    if child := os.fork():
        os.waitpid(child, 0)
        os.sync()
        libc.call("reboot", _POWER_OFF)
    _mount("proc", "/proc", "proc")
    _bound_children()
    os.dup2(link, 0)
    os.dup2(link, 1)
    guest.main(quarters)


def _build_root(sizes: dict[str, str]) -> None:
    _mount("/dev/vda", "/template", "squashfs", _MS_RDONLY)
    _mount("/dev/vdd", "/disk", "ext4", _MS_NOATIME, "discard,noinit_itable")
    for name in ("upper", "work"):
        os.makedirs(f"/disk/{name}", exist_ok=True)
    layers = "lowerdir=/template,upperdir=/disk/upper,workdir=/disk/work"
    plain = "index=off,redirect_dir=off,metacopy=off"
    _mount("overlay", "/root", "overlay", libc.MS_NODEV | _MS_NOATIME, f"{layers},{plain}")
    for place in ("/.space/python", "/.space/guest"):
        _mount(place, f"/root{place}", "none", libc.MS_BIND)
    _mount("sysfs", "/root/sys", "sysfs", _MS_RDONLY)
    _mount("tmpfs", "/root/dev", "tmpfs", options="mode=755,size=64k")
    for name, numbers in _DEVICES.items():
        os.mknod(f"/root/dev/{name}", stat.S_IFCHR, os.makedev(*numbers))
        os.chmod(f"/root/dev/{name}", 0o666)
    streams = {name: f"/proc/self/fd/{number}" for number, name in enumerate(("stdin", "stdout", "stderr"))}
    for name, target in {**streams, "fd": "/proc/self/fd", "ptmx": "pts/ptmx"}.items():
        os.symlink(target, f"/root/dev/{name}")
    _mount("devpts", "/root/dev/pts", "devpts", options="ptmxmode=666,mode=620")
    for place, mode in (("tmp", "1777"), ("dev/shm", "1777"), ("run", "755")):
        options = f"mode={mode},size={sizes[os.path.basename(place)]}"
        _mount("tmpfs", f"/root/{place}", "tmpfs", libc.MS_NOSUID | libc.MS_NODEV, options)


def _mount(source: str, place: str, kind: str, flags: int = 0, options: str = "") -> None:
    os.makedirs(place, exist_ok=True)
    libc.mount(source, place, kind, flags, options)


def _open_link() -> int:
    """The port appears a moment after its driver, and reads as ended until the monitor has opened it."""
    while not (ports := [*Path("/dev").glob("vport*")]):
        time.sleep(0.005)
    state = select.poll()
    state.register(link := os.open(ports[0], os.O_RDWR))
    while any(events & select.POLLHUP for _, events in state.poll()):
        time.sleep(0.005)
    return link


def _set_up_loopback() -> None:
    socket.sethostname(HOSTNAME)
    with socket.socket() as any_socket:
        fcntl.ioctl(any_socket, _SIOCSIFFLAGS, struct.pack("16sH14x", b"lo", _IFF_UP))


def _bound_children() -> None:
    """The guest keeps its capabilities, for the clock. No program that it starts can have them."""
    resource.setrlimit(resource.RLIMIT_NOFILE, (16384, 16384))
    for number in set(range(int(Path("/proc/sys/kernel/cap_last_cap").read_text()) + 1)) - _CAPABILITIES:
        libc.prctl(_PR_CAPBSET_DROP, number)
    libc.prctl(_PR_SET_NO_NEW_PRIVS, 1)
