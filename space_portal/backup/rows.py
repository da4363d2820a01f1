"""Copies every row between the portal's database and a SQLite file, whatever kind the former is."""

import sqlite3
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from django.apps import apps
from django.core.management.color import no_style
from django.db import DataError, connections, transaction
from django.db.models import Model

from space_portal import schema, services
from space_portal.environment import SettingError
from tenants.coordination import scope

_FILE = "file"
_ROWS_AT_ONCE = 2000
# Migrating makes these, and no row of ours refers to them.
_MADE_ANEW = ("contenttypes", "auth")


def dump(path: Path) -> None:
    """As of one instant, while the portal runs."""
    path.touch(mode=0o600)
    if connections["default"].vendor == "sqlite":
        _duplicate(Path(connections["default"].settings_dict["NAME"]), path)
    else:
        with _opened(path), scope.within(scope.READING), transaction.atomic():
            with connections["default"].cursor() as cursor:
                cursor.execute("SET LOCAL idle_in_transaction_session_timeout = 0")
            _copy("default", _FILE)
    with closing(sqlite3.connect(path)) as copy:
        copy.execute("PRAGMA journal_mode=DELETE")  # One file, which also opens on a read-only disk.


def load(path: Path, scratch: Path, then: Callable[[], None]) -> None:
    """All or nothing, `then` included. The file may be of an earlier version, and is left as it is."""
    _duplicate(path, scratch / "upgraded.sqlite3")
    with _opened(scratch / "upgraded.sqlite3"), transaction.atomic():
        _copy(_FILE, "default")
        then()


def _duplicate(source: Path, target: Path) -> None:
    try:
        with closing(sqlite3.connect(source, timeout=30)) as old, closing(sqlite3.connect(target)) as new:
            old.backup(new)
    except sqlite3.Error as error:
        raise SettingError(f"{source} could not be copied: {error}.") from None


@contextmanager
def _opened(path: Path) -> Iterator[None]:
    connections.settings[_FILE] = connections.configure_settings({"default": services.sqlite(path)})[
        "default"
    ]
    try:
        schema.bring_up_to_date(_FILE)
        yield
    finally:
        connections[_FILE].close()
        del connections[_FILE], connections.settings[_FILE]


def _copy(source: str, target: str) -> None:
    models = [
        each for each in apps.get_models(include_auto_created=True) if each._meta.app_label not in _MADE_ANEW
    ]
    # Foreign keys are checked only as the transaction ends, so the order doesn't matter.
    with transaction.atomic(target), connections[target].cursor() as cursor:
        for model in models:
            try:
                _copy_table(model, source, target)
            except DataError as error:
                what = str(error).partition("\n")[0]
                raise SettingError(
                    f"A row of {model._meta.db_table} doesn't fit: {what}. No row was kept."
                ) from None
        for statement in connections[target].ops.sequence_reset_sql(no_style(), models):
            cursor.execute(statement)


def _copy_table(model: type[Model], source: str, target: str) -> None:
    """Past `save`, which would send signals and stamp new times."""
    database, fields = (
        connections[target],
        [model._meta.pk, *(f for f in model._meta.concrete_fields if not f.primary_key)],
    )
    quoted = database.ops.quote_name
    columns, places = ", ".join(quoted(str(each.column)) for each in fields), ", ".join(["%s"] * len(fields))
    insert = f"INSERT INTO {quoted(model._meta.db_table)} ({columns}) VALUES ({places})"
    key = model._meta.pk.attname
    rest = rows = (
        model._base_manager.using(source).order_by(key).values_list(*(each.attname for each in fields))
    )
    while batch := list(rest[:_ROWS_AT_ONCE]):
        values = [
            [f.get_db_prep_save(value, database) for f, value in zip(fields, row, strict=True)]
            for row in batch
        ]
        with database.cursor() as cursor:
            cursor.executemany(insert, values)
        rest = rows.filter(**{f"{key}__gt": batch[-1][0]})
