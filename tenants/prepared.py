"""Queries that run on every request, or every second. Django takes longer to write one than to run it."""

import re
from collections.abc import Callable
from copy import copy
from datetime import datetime
from inspect import signature
from itertools import starmap
from typing import Any, Generic, ParamSpec, TypeVar
from uuid import UUID

from django.db import DEFAULT_DB_ALIAS, connections, models

P = ParamSpec("P")
Row = TypeVar("Row")

_FIELDS: "dict[type, type[models.Field[Any, Any]]]" = {
    UUID: models.UUIDField,
    str: models.TextField,
    int: models.BigIntegerField,
    datetime: models.DateTimeField,
}


_STORED_TIME = re.compile(r"\d{4}-\d\d-\d\d \d\d:")


class _Blank(models.Expression):
    """Stands for an argument, and is itself the parameter of the SQL that is written for it."""

    def __init__(self, position: int, kind: type) -> None:
        super().__init__(_FIELDS[kind]())
        self._position, self._kind = position, kind

    def as_sql(self, compiler: Any, connection: Any) -> Any:
        return "%s", [self]

    def fill(self, values: tuple[Any, ...], connection: Any) -> Any:
        if not isinstance(value := values[self._position], self._kind):
            raise TypeError(f"Argument {self._position + 1} must be a {self._kind.__name__}.")
        return self.output_field.get_db_prep_value(value, connection)


class prepared(Generic[P, Row]):
    """Decorates a function that builds a query. Calling it gives the rows, fresh from the database.

    The function itself runs once, with blanks for its arguments. So it may only compare columns with them,
    and all that varies, such as the time, must be one of them. They are positional, of the types above.
    """

    def __init__(self, build: Callable[P, "models.QuerySet[Any, Row]"]) -> None:
        self._build: Callable[..., Any] = build
        self._written: tuple[Any, Any, str, list[Any]] | None = None

    def __call__(self, *values: P.args, **_: P.kwargs) -> list[Row]:
        connection = connections[DEFAULT_DB_ALIAS]
        if self._written is None:
            self._written = self._write()
        model, compiler, sql, blanks = self._written
        parameters = [each.fill(values, connection) if isinstance(each, _Blank) else each for each in blanks]
        compiler = copy(compiler)
        compiler.connection, compiler.as_sql = connection, lambda: (sql, parameters)
        rows = model.all()
        rows.query.get_compiler = lambda *_, **__: compiler
        return list(rows)

    def first(self, *values: P.args, **named: P.kwargs) -> Row | None:
        return next(iter(self(*values, **named)), None)

    def _write(self) -> tuple[Any, Any, str, list[Any]]:
        kinds = [each.annotation for each in signature(self._build).parameters.values()]
        model = self._build(*starmap(_Blank, enumerate(kinds)))
        compiler = model.all().query.get_compiler(DEFAULT_DB_ALIAS)
        sql, blanks = compiler.as_sql()
        if any(_STORED_TIME.match(str(each)) for each in blanks):
            raise TypeError(f"{self._build.__name__} would compare with one time for ever. Pass it in.")
        converters = compiler.get_converters([column for column, *_ in compiler.select[: compiler.col_count]])
        compiler.get_converters = lambda _: converters
        return model, compiler, sql, blanks
