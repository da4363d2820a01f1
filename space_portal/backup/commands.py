"""`space backup` and `space restore`. Imports wait until Django has been started."""

import argparse
import fcntl
import hashlib
import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from space_portal.data_folder import DataFolder, FleetHome, read_text, write_private
from space_portal.environment import SettingError
from space_portal.process import say

_SECRETS = ("root-key", "signing-key", "local-api-key")


def add_parsers(commands: Any, common: argparse.ArgumentParser) -> None:
    backup = commands.add_parser(
        "backup", parents=[common], help="copy everything to a folder, while it runs"
    )
    backup.add_argument(
        "folder", type=Path, metavar="FOLDER", help="a new one, or an earlier backup to update"
    )
    backup.add_argument(
        "--without-secrets", action="store_true", help="leave out the root key and signing key"
    )
    backup.set_defaults(run=_back_up)
    restore = commands.add_parser(
        "restore", parents=[common], help="fill an empty installation from a backup"
    )
    restore.add_argument(
        "folder", type=Path, metavar="FOLDER", help="a backup, or a stopped portal's data folder"
    )
    restore.add_argument(
        "--reuse-store", action="store_true", help="its store is still there, and nothing else uses it"
    )
    restore.set_defaults(run=_restore)


def _folder_at(path: Path) -> DataFolder:
    folder = DataFolder(path.expanduser().resolve())
    folder.secrets = folder.path / "secrets"
    return folder


@contextmanager
def _at_rest(folder: DataFolder) -> Iterator[None]:
    from space_runtime.store import StoreError

    try:
        with open(folder.lock, "rb") as lock:  # A backup may be on a read-only disk.
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            yield
    except BlockingIOError:
        raise SettingError(f"{folder.path} is in use. Stop the portal or the backup that uses it.") from None
    except (OSError, StoreError) as error:
        raise SettingError(f"It failed, and can be run again: {error}") from None


def _back_up(home: DataFolder, options: argparse.Namespace) -> int:
    home.open_existing()

    from sandboxes.vaults import store
    from snapshots.actions.collection import held_off
    from space_portal.backup import rows, vaults
    from space_runtime.store import open_store
    from tenants import keys
    from tenants.coordination import turns

    backup, whose = _folder_at(options.folder), hashlib.sha256(keys.installation_key()).hexdigest()
    if backup.path.is_dir() and any(backup.path.iterdir()) and read_text(backup.backup_mark) != whose:
        raise SettingError(f"{backup.path} is neither empty nor a backup of this installation.")
    backup.create()
    write_private(backup.backup_mark, whose)
    backup.lock.touch(mode=0o600)
    with _at_rest(backup), held_off(), tempfile.TemporaryDirectory(dir=backup.path) as scratch:
        at_first = store().vault_names()
        # The rows come first, so the store has all that they name. An earlier backup stays whole meanwhile.
        rows.dump(draft := Path(scratch, "portal.sqlite3"))
        copied = vaults.add_missing(store(), target := open_store(backup.store))
        turns.require_unbroken()
        for name in () if options.without_secrets else _SECRETS:
            _copy_text(home.secrets / name, backup.secrets / name)
        _copy_text(home.own_member, backup.own_member)
        _put_in_place(draft, backup.database)
        vaults.remove_surplus(store(), target, at_first)
    say(f"The backup in {backup.path} is complete. {copied / 2**20:,.0f} MiB of the store were new.")
    if (backup.secrets / "root-key").exists():
        say("It holds the root key, which opens all of it. Guard it as you do the server.")
    return 0


def _put_in_place(draft: Path, database: Path) -> None:
    with draft.open("rb") as file:
        os.fsync(file.fileno())
    for ending in ("-wal", "-shm"):
        Path(f"{database}{ending}").unlink(missing_ok=True)
    draft.replace(database)
    folder = os.open(database.parent, os.O_RDONLY)
    os.fsync(folder)
    os.close(folder)


def _restore(home: DataFolder, options: argparse.Namespace) -> int:
    backup = _folder_at(options.folder)
    if not backup.database.exists():
        raise SettingError(f"{backup.path} holds no finished backup.")
    if not backup.lock.exists():
        backup.lock.touch(mode=0o600)
    with _at_rest(backup):
        home.create()
        _bring_secrets(backup, home)
        if isinstance(home, FleetHome):
            home.open_database(set_up=True)
        else:
            home.claim()
            home.open_database()
            _copy_text(backup.own_member, home.own_member, replace=False)
        _fill(backup, is_fleet=isinstance(home, FleetHome), reuse_store=options.reuse_store)
    say("It is restored. `space store check` reads all of it back.")
    return 0


def _bring_secrets(backup: DataFolder, home: DataFolder) -> None:
    """Before Django starts, which reads them. None is ever replaced."""
    theirs, ours = (read_text(each.secrets / "root-key").split() for each in (backup, home))
    if not theirs and not ours:
        raise SettingError(
            f"The backup has no root key. Put its root-key and signing-key into {home.secrets}."
        )
    if ours and not set(theirs) <= set(ours):
        raise SettingError(f"{home.secrets} holds another installation's root key. Restore into a new one.")
    for name in _SECRETS[:2] if isinstance(home, FleetHome) else _SECRETS:
        _copy_text(backup.secrets / name, home.secrets / name, replace=False)


def _fill(backup: DataFolder, *, is_fleet: bool, reuse_store: bool) -> None:

    from sandboxes.vaults import store
    from space_portal.backup import rows, vaults
    from space_runtime.store import open_store
    from space_runtime.store.vaults import PUBLIC_NAME
    from tenants.models import InstallationKey, Tenant

    if Tenant.objects.exists() or InstallationKey.objects.exists():
        raise SettingError(
            "This installation is in use. Restore into an empty database or a new data folder."
        )
    if set(store().vault_names()) - {PUBLIC_NAME} and not reuse_store:
        raise SettingError(
            "The store holds tenants' data. Two installations on one store delete each other's snapshots. "
            "If no other uses it, as after a restore that broke off, give --reuse-store."
        )
    say("Copying the store")
    vaults.add_missing(open_store(backup.store), store(), keep_records=True)
    say("Copying the database")
    with tempfile.TemporaryDirectory() as scratch:
        rows.load(backup.database, Path(scratch), then=lambda: _adapt(is_fleet))


def _adapt(is_fleet: bool) -> None:
    from sandboxes import local
    from tenants.encryption import root

    root.is_in_use()  # With the wrong key this raises, and no row is kept.
    if is_fleet:
        local.retire_node()


def _copy_text(source: Path, target: Path, *, replace: bool = True) -> None:
    if (text := read_text(source)) and (replace or not target.exists()):
        target.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        write_private(target, text)
