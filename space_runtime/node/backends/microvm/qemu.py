"""QEMU's microvm machine, and its control protocol, QMP.

While a snapshot reads the disk's file, the machine writes to a qcow2 file above it, which is merged later.
"""

import asyncio
import json
import os
import socket
import subprocess
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import ExitStack, asynccontextmanager, contextmanager, suppress
from pathlib import Path
from typing import Any

from space_runtime.node.backends.base import BackendError, Sandbox, Stdio, digest_of
from space_runtime.node.backends.bubblewrap import Bubblewrap
from space_runtime.node.backends.microvm.monitor import Hardware, Monitor
from space_runtime.setup import microvm

_ORDER_SECONDS = 60
_LONG_ORDER_SECONDS = 900
_MAX_REPLY_BYTES = 256 * 1024
_MAX_THREADS = 256
_PROGRAM = "usr/bin/qemu-system-x86_64"
_DISK, _ABOVE = "/vm/disk", "/vm/above"
_NO_CALLS_BUT_ITS_OWN = "on,obsolete=deny,elevateprivileges=deny,spawn=deny,resourcecontrol=deny"


class Qemu(Monitor):
    def __init__(self, tools: Path) -> None:
        self._tools = tools

    def build(self) -> str:
        return digest_of(self._tools / _PROGRAM)

    async def start(
        self,
        sandbox: Sandbox,
        hardware: Hardware,
        wrapper: Bubblewrap,
        owner: int,
        stdio: Stdio,
        memory: Path | None,
    ) -> int:
        folder, above = Path(sandbox.folder), hardware.disk.with_name("above")
        above.touch(0o600)
        os.chown(above, owner, owner)
        (folder / "above").symlink_to(above)
        # A monitor that died during a snapshot left the newest writes up there.
        if unmerged := _is_in_use(folder):
            _unsettled(folder).touch()
        options = [*("--ro-bind", wrapper.lend(self._tools), "/", "--dev", "/dev", "--tmpfs", "/vm")]
        options += ["--setenv", "QEMU_MODULE_DIR", "/usr/lib/x86_64-linux-gnu/qemu"]
        # Each file is bound by itself, so that it can make no other on the node's disk.
        for number, path in enumerate([hardware.kernel, hardware.initramfs, *hardware.read_only_disks]):
            options += ["--ro-bind", wrapper.lend(path), f"/vm/{number}"]
        options += ["--bind", wrapper.lend(hardware.disk), _DISK, "--bind", wrapper.lend(above), _ABOVE]
        for end, name in (("in", "stdin"), ("out", "stdout")):
            os.chown(folder / name, owner, owner)
            options += ["--bind", wrapper.lend(folder / name), f"/vm/link.{end}"]
        if not hardware.emulated:
            options += ["--dev-bind", wrapper.lend(Path("/dev/kvm")), "/dev/kvm"]
        options += ["--remount-ro", "/vm", "--remount-ro", "/dev"]
        with ExitStack() as stack:
            control = stack.enter_context(socket.socket(socket.AF_UNIX))
            with _address(folder) as address:
                control.bind(address)
            control.listen()
            console = os.open(folder / "stderr", os.O_WRONLY | os.O_NONBLOCK)
            stack.callback(os.close, console)
            handles = [control.fileno(), console]
            argv = _arguments(hardware, *handles, unmerged=unmerged)
            # QEMU prints notes of its own, which must stay off the guest's link.
            handles.append(stdio.stdout)
            stdio = stdio._replace(stdout=subprocess.DEVNULL)
            if memory:
                handles.append(stack.enter_context(memory.open("rb")).fileno())
                argv += ["-incoming", f"fd:{handles[-1]}"]
            pid = await wrapper.start(
                sandbox, options, argv, stdio, max_processes=_MAX_THREADS, pass_fds=handles
            )
        if memory:
            async with _control(sandbox) as qmp:
                await qmp.until("query-status", "status", lambda status: status != "inmigrate")
                await qmp.call("cont")
        elif unmerged:
            await self.settle(sandbox)
        return pid

    async def save(self, sandbox: Sandbox, memory: Path) -> None:
        await self.settle(sandbox)
        _unsettled(Path(sandbox.folder)).touch()
        async with _control(sandbox) as qmp:
            await qmp.call("stop")
            try:
                await qmp.call("blockdev-snapshot-sync", device="disk", snapshot_file=_ABOVE, format="qcow2")
                await qmp.call("migrate-set-parameters", max_bandwidth=2**40)
                with memory.open("xb") as file:
                    await qmp.call("getfd", file.fileno(), fdname="memory")
                await qmp.call("migrate", uri="fd:memory")
                if await qmp.until("query-migrate", "status", _has_ended) != "completed":
                    raise BackendError("QEMU could not write it.")
            finally:
                await _go_on(qmp)

    async def retry_writes(self, sandbox: Sandbox) -> None:
        async with _control(sandbox) as qmp:
            if (await qmp.call("query-status"))["status"] == "io-error":
                await qmp.call("cont")

    async def settle(self, sandbox: Sandbox) -> None:
        if not _unsettled(folder := Path(sandbox.folder)).exists():
            return
        async with _control(sandbox) as qmp:
            await _go_on(qmp)
            while jobs := await qmp.call("query-block-jobs") or await _start_merging(qmp):
                if jobs is not True and jobs[0]["ready"]:
                    with suppress(_Refused):  # It has been told before, or has just ended.
                        await qmp.call("block-job-complete", device="disk")
                await qmp.rest()
        os.truncate(folder / "above", 0)
        _unsettled(folder).unlink()


def _arguments(hardware: Hardware, control: int, console: int, *, unmerged: bool) -> list[str]:
    kernel_options = [*hardware.kernel_options, "console=ttyS0"]
    if hardware.emulated:
        processor = ["-accel", "tcg,tb-size=64", "-cpu", "Westmere-v1"]
        # It can't measure its clock against an emulated timer, and hangs if it tries.
        kernel_options += [f"tsc_early_khz={_clock_khz()}", "tsc=reliable", "mitigations=off"]
    else:
        processor = ["-accel", "kvm", "-cpu", "host"]
    disk = f"driver=raw,file.filename={_DISK}"
    if unmerged:
        disk = f"driver=qcow2,file.filename={_ABOVE},backing.driver=raw,backing.file.filename={_DISK}"
    argv = [
        *microvm.command("", _PROGRAM),
        *("-L", "/usr/share/qemu", "-L", "/usr/share/seabios", "-sandbox", _NO_CALLS_BUT_ITS_OWN),
        *(
            "-M",
            "microvm,acpi=on,rtc=on",
            *processor,
            "-smp",
            str(hardware.cores),
            "-m",
            str(hardware.memory_mb),
        ),
        *("-nodefaults", "-no-user-config", "-nic", "none", "-display", "none", "-no-reboot"),
        *("-global", "virtio-mmio.force-legacy=false"),
        *("-kernel", "/vm/0", "-initrd", "/vm/1", "-append", " ".join(kernel_options)),
        *("-chardev", f"socket,id=control,fd={control},server=on,wait=off", "-mon", "control,mode=control"),
        *("-add-fd", f"fd={console},set=1", "-chardev", "file,id=console,path=/dev/fdset/1,append=on"),
        *("-serial", "chardev:console", "-chardev", "pipe,id=link,path=/vm/link"),
        *("-device", "virtio-serial-device,max_ports=2", "-device", "virtserialport,chardev=link"),
        # Memory that the guest has freed goes back to the host, and takes no room in a snapshot.
        *("-device", "virtio-balloon-device,free-page-reporting=on"),
    ]
    for number in range(2, 2 + len(hardware.read_only_disks)):
        argv += ["-drive", f"id=d{number},if=none,driver=raw,file.filename=/vm/{number},read-only=on"]
        argv += ["-device", f"virtio-blk-device,drive=d{number}"]
    return [
        *argv,
        "-drive",
        f"id=disk,if=none,discard=unmap,{disk}",
        "-device",
        "virtio-blk-device,drive=disk",
    ]


def _clock_khz() -> int:
    """An emulated machine has the host's time stamp counter, and Linux derives BogoMIPS from that."""
    rows = Path("/proc/cpuinfo").read_text().splitlines()
    return round(500 * float(next(row for row in rows if row.startswith("bogomips")).partition(":")[2]))


def _unsettled(folder: Path) -> Path:
    return folder / "unsettled"


def _is_in_use(folder: Path) -> bool:
    """One that QEMU had only begun to make has no tables yet, and took no writes."""
    return (folder / "above").stat().st_size > 4 * 65536


def _has_ended(migration: object) -> bool:
    return migration in (None, "completed", "failed", "cancelled")


async def _go_on(qmp: "_Qmp") -> None:
    if not _has_ended((await qmp.call("query-migrate")).get("status")):
        await qmp.call("migrate_cancel")
        await qmp.until("query-migrate", "status", _has_ended)
    await qmp.until("query-status", "status", lambda status: status != "finish-migrate")
    await qmp.call("cont")


async def _start_merging(qmp: "_Qmp") -> bool:
    (disk,) = [each for each in await qmp.call("query-block") if each["device"] == "disk"]
    if disk["inserted"]["drv"] != "qcow2":
        return False
    await qmp.call("block-commit", device="disk")
    return True


class _Refused(BackendError):
    pass


class _Qmp:
    """A guest that broke out into its monitor would be the one who answers here."""

    def __init__(self, connection: socket.socket) -> None:
        self._connection = connection
        self._loop = asyncio.get_running_loop()
        self._unread = b""
        self._give_up_at = self._loop.time() + _LONG_ORDER_SECONDS

    async def call(self, order: str, handle: int | None = None, /, **arguments: Any) -> Any:
        named = {name.replace("_", "-"): value for name, value in arguments.items()}
        request = json.dumps({"execute": order, "arguments": named}).encode()
        socket.send_fds(self._connection, [request], [] if handle is None else [handle])
        async with asyncio.timeout(_ORDER_SECONDS):
            while "return" not in (reply := await self._next()):
                if "error" in reply:
                    raise _Refused(f"QEMU refused {order}: {str(reply['error']['desc'])[:200]}")
                await asyncio.sleep(0)
        return reply["return"]

    async def until(self, query: str, field: str, is_done: Callable[[object], bool]) -> object:
        while not is_done(value := (await self.call(query)).get(field)):
            await self.rest()
        return value

    async def rest(self) -> None:
        if self._loop.time() > self._give_up_at:
            raise TimeoutError
        await asyncio.sleep(0.01)

    async def _next(self) -> dict[str, Any]:
        while b"\n" not in self._unread:
            if len(self._unread) > _MAX_REPLY_BYTES:
                raise ValueError
            if not (data := await self._loop.sock_recv(self._connection, 65536)):
                raise ConnectionResetError
            self._unread += data
        reply, _, self._unread = self._unread.partition(b"\n")
        return dict(json.loads(reply))


@contextmanager
def _address(folder: Path) -> Iterator[str]:
    """A socket's path has to be short."""
    handle = os.open(folder, os.O_PATH)
    try:
        yield f"/proc/self/fd/{handle}/control"
    finally:
        os.close(handle)


@asynccontextmanager
async def _control(sandbox: Sandbox) -> AsyncIterator[_Qmp]:
    try:
        with socket.socket(socket.AF_UNIX) as connection:
            connection.setblocking(False)
            with _address(Path(sandbox.folder)) as address:
                connection.connect(address)
            qmp = _Qmp(connection)
            await qmp.call("qmp_capabilities")
            yield qmp
    except (ConnectionError, BlockingIOError, TimeoutError):
        raise BackendError("QEMU has ended, or does not answer.") from None
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
        raise BackendError("QEMU's answer is malformed.") from None
