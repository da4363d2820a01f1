"""The sandbox's side of the gateway: its listeners, and the variables and files that lead programs there."""

import json
import os
import shlex
import stat
from contextlib import suppress
from pathlib import Path

from space_runtime.guest import places
from space_runtime.guest.account import Account
from space_runtime.guest.dns import NameServer
from space_runtime.guest.outlet import Listener, Opener
from space_runtime.wire import Message, Stream

_SYSTEM_BUNDLES = ("/etc/ssl/certs/ca-certificates.crt", "/etc/pki/tls/certs/ca-bundle.crt")
_APT_PROGRAMS = ("apt", "apt-get")
_MAX_READ = 2 * 1024 * 1024

Stamp = tuple[str, int, int]


class Network:
    def __init__(self, account: Account) -> None:
        self._account = account
        self._applied: tuple[bytes, list[Stamp]] | None = None

    def listen(self, open_stream: Opener) -> None:
        Listener(places.PROXY, open_stream)
        NameServer(open_stream)

    def rehearse(self) -> None:
        _release()
        any(map(_read, _SYSTEM_BUNDLES))

    async def configure(self, stream: Stream) -> Message:
        sent = b"".join([item async for item in stream if isinstance(item, bytes)])
        # After a restore they are nearly always the same, and the first command waits for this.
        if (sent, _stamps()) != self._applied:
            self._applied = None
            self._apply(json.loads(sent))
            self._applied = sent, _stamps()
        return {}

    def _apply(self, settings: Message) -> None:
        self._account.network_env, self._account.placeholders = settings["env"], settings["placeholders"]
        files = settings["files"] | settings["files_by_release"].get(_release(), {})
        files[places.PLACEHOLDERS] = "".join(
            f"export {shlex.quote(f'{name}={value}')}\n" for name, value in settings["placeholders"].items()
        )
        authority = settings["authority"] or _read(places.AUTHORITY)
        files[places.AUTHORITY] = authority
        # A TCP rule passes a server's own certificate through, so the usual authorities stay.
        files[places.BUNDLE] = f"{authority}\n{next(filter(None, map(_read, _SYSTEM_BUNDLES)), '')}"
        for path, text in files.items():
            _write(Path(path), text)
        os.makedirs(places.PROGRAMS, exist_ok=True)
        for name in _APT_PROGRAMS:
            if os.path.exists(f"/usr/bin/{name}"):
                with suppress(FileExistsError):
                    os.symlink(Path(__file__).with_name("apt.sh"), f"{places.PROGRAMS}/{name}")


def _stamps() -> list[Stamp]:
    """Of what the settings' files are made from, and of the chief one of them."""
    found = []
    for path in (*_SYSTEM_BUNDLES, "/etc/os-release", "/usr/bin/apt", places.BUNDLE):
        with suppress(OSError):
            found.append((path, (status := os.stat(path)).st_size, status.st_mtime_ns))
    return found


def _release() -> str:
    pairs = (line.partition("=") for line in _read("/etc/os-release").splitlines())
    return next((value.strip("\"'") for name, _, value in pairs if name == "VERSION_CODENAME"), "")


def _read(path: str) -> str:
    with suppress(OSError):
        if stat.S_ISREG(os.stat(path).st_mode):
            with open(path, encoding="latin-1", newline="") as file:
                return file.read(_MAX_READ)
    return ""


def _write(path: Path, text: str) -> None:
    """Each character stands for one byte. A program that is reading the file never sees half of it."""
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".{path.name}.draft")
    draft.unlink(missing_ok=True)
    draft.write_bytes(text.encode("latin-1", "replace"))
    draft.rename(path)
