"""The data folder: its locks, secrets and database. Every step can be interrupted and run again."""

import fcntl
import os
import secrets
import stat
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from space_portal import fleet_checks, schema, services
from space_portal.environment import DEFAULT_HOST, DEFAULT_PORT, SettingError, local_url, origin

_DYING_PORTAL_SECONDS = 5


class DataFolder:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.secrets = services.secrets_dir()
        self.database = path / "portal.sqlite3"
        self.local_json = path / "local.json"
        self.own_member = path / "own-member"
        self.kit = path / "kit.json"
        self.store = path / "store"
        self.node = path / "node"
        self.lock = path / "portal.lock"
        self.backup_mark = path / "backup"
        self._last_url = path / "last-url"

    def create(self) -> None:
        try:
            self.path.mkdir(mode=0o700, parents=True, exist_ok=True)
            if self.path.stat().st_mode & stat.S_ISVTX:
                raise SettingError(f"{self.path} is shared with other users. Choose a folder inside it.")
            if self.path.stat().st_uid != os.geteuid():
                raise SettingError(f"{self.path} belongs to another user. Run this as that user.")
            self.path.chmod(0o700)
            self.secrets.mkdir(mode=0o700, parents=True, exist_ok=True)
        except OSError as error:
            raise SettingError(f"Can't use {self.path} as the data folder: {error.strerror}.") from None

    def claim(self) -> None:
        """Makes this process the folder's one portal until it exits, however it exits."""
        lock = os.open(self.lock, os.O_RDWR | os.O_CREAT, 0o600)
        deadline = time.monotonic() + _DYING_PORTAL_SECONDS
        while True:
            try:
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
                break
            except BlockingIOError:
                if time.monotonic() > deadline:
                    holder = os.pread(lock, 20, 0).decode().strip()
                    raise SettingError(
                        f"A portal is already running on {self.path} (process {holder}, {self.last_url()}). "
                        "Stop it, or choose another --data-dir."
                    ) from None
                time.sleep(0.05)
        self.local_json.unlink(missing_ok=True)  # Left by a portal that was killed.
        self.backup_mark.unlink(missing_ok=True)  # It is in use now, and no backup may replace it.
        os.ftruncate(lock, 0)
        os.write(lock, b"%d\n" % os.getpid())

    def remember_url(self, url: str) -> None:
        write_private(self._last_url, url)

    def last_url(self) -> str:
        return read_text(self._last_url) or local_url(DEFAULT_HOST, DEFAULT_PORT)

    def open_database(self) -> None:
        """Starts Django on this folder, with its secrets in place and its migrations applied."""
        with self._setting_up():
            self._ensure_secret("signing-key")
            if not services.postgresql():
                self.database.touch(mode=0o600)
            elif self.database.exists():
                raise SettingError(f"DATABASE_URL is set, but {self.path} has its own database. Unset it.")
            schema.start_django(migrate=True)
            from tenants.encryption import root

            if not root.is_in_use():  # A lost root key must stop us here, and never be replaced.
                self._ensure_secret("root-key")

    def open_existing(self) -> None:
        if not (self.secrets if services.postgresql() else self.database).exists():
            raise SettingError(f"{self.path} holds no portal. Run `space up` first, or give its --data-dir.")
        self.open_database()

    def rotate_root_key(self) -> int:
        """With the database open. Returns how many tenants' keys were rewrapped."""
        from tenants.encryption import root, scrubbing

        with self._setting_up():
            count = root.rotate(lambda text: write_private(self.secrets / "root-key", text))
        scrubbing.scrub()
        return count

    @contextmanager
    def _setting_up(self) -> Iterator[None]:
        with open(self.path / "setup.lock", "a") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            yield

    def _ensure_secret(self, name: str) -> None:
        if not read_text(self.secrets / name):
            write_private(self.secrets / name, secrets.token_hex(32))


class FleetHome(DataFolder):
    """A fleet has no data folder. Its processes share the services and the secrets."""

    def create(self) -> None:
        fleet_checks.check_environment()

    def open_database(self, *, set_up: bool = False) -> None:
        fleet_checks.check_environment()
        if set_up:
            self._ensure_secret("signing-key")
        for name in () if set_up else ("signing-key", "root-key"):
            if not (self.secrets / name).exists():
                raise SettingError(f"{self.secrets} holds no {name}. Copy those that `space migrate` made.")
        schema.start_django(migrate=set_up)
        fleet_checks.check_database()
        from tenants.encryption import root

        if not root.is_in_use() and set_up:
            self._ensure_secret("root-key")

    def open_existing(self) -> None:
        self.open_database()

    def last_url(self) -> str:
        return origin(services.setting("SPACE_PUBLIC_URL"))

    def rotate_root_key(self) -> int:
        raise SettingError("Every portal needs a new root key before it is used. See docs/operations.md.")

    def _ensure_secret(self, name: str) -> None:
        try:
            self.secrets.mkdir(mode=0o700, parents=True, exist_ok=True)
            super()._ensure_secret(name)
        except OSError as error:
            raise SettingError(
                f"{self.secrets} holds no {name}, and can't be written: {error.strerror}."
            ) from None


def read_text(path: Path) -> str:
    try:
        return path.read_text().strip()
    except FileNotFoundError:
        return ""


def write_private(path: Path, text: str) -> None:
    """Whole or not at all, on disk when this returns, and never readable by others."""
    draft = path.with_name(f".{path.name}.draft")
    with open(os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_TRUNC, 0o600), "w") as file:
        file.write(text + "\n")
        file.flush()
        os.fsync(file.fileno())
    draft.replace(path)
    folder = os.open(path.parent, os.O_RDONLY)
    try:
        os.fsync(folder)
    finally:
        os.close(folder)
