"""Finds the CSV and SQLite files that a statement names, and has DuckDB read them rightly."""

from __future__ import annotations

import os
import re
from collections.abc import Callable
from typing import Any, NamedTuple

from space_runtime.interpreters import csv_files
from space_runtime.interpreters.quoting import identifier, literal
from space_runtime.interpreters.sqlite_files import Copies, is_sqlite

_TOKEN = re.compile(r"""'(?:[^']|'')*'|"(?:[^"]|"")*"|\w+(?:\.\w+)*|.""", re.DOTALL)
_BEFORE_A_TABLE = ("from", "join", "describe", "summarize", "pivot", "unpivot")
_AFTER_THE_TABLES = ("select", "where", "group", "having", "qualify", "window", "order", "limit", "set")
_CSV_READERS = ("read_csv", "read_csv_auto")


class _Token(NamedTuple):
    start: int
    text: str = ""
    is_name: bool = False

    @property
    def end(self) -> int:
        return self.start + len(self.text)

    @property
    def word(self) -> str:
        return self.text.lower()

    @property
    def value(self) -> str:
        quote = self.text[:1]
        return self.text[1:-1].replace(quote * 2, quote) if quote in ("'", '"') else self.text


_Edit = tuple[int, int, str]


class Sources:
    def __init__(self, connection: Any, tokenize: Callable[[str], Any], scratch: str) -> None:
        self._tokenize = tokenize
        self._scratch = scratch
        self._copies = Copies(connection, scratch)

    def prepare(self, query: str) -> str | None:
        """The statement to run in its place, or None if it has been carried out."""
        self._copies.refresh()
        tokens = self._tokens(query)
        if tokens[0].word == "attach" and self._attach(tokens):
            return None
        edits, in_tables = [], [False]
        for index, token in enumerate(tokens[:-6]):
            before, edit = tokens[index - 1].word, None
            if token.word == "(":
                in_tables.append(False)
            elif token.word == ")" and len(in_tables) > 1:
                in_tables.pop()
            elif token.word == "from":
                copying = tokens[0].word == "copy" and len(in_tables) == 1
                in_tables[-1] = before != "distinct" and not copying
            elif token.word in _AFTER_THE_TABLES:
                in_tables[-1] = False
            elif tokens[index + 1].word == "(":
                edit = self._call(tokens, index)
            elif in_tables[-1] if before in (",", "from") else before in _BEFORE_A_TABLE:
                edit = self._file(token, tokens[index + 1])
            edits += [edit] if edit else []
        for start, end, text in reversed(edits):
            query = query[:start] + text + query[end:]
        return query

    def _tokens(self, query: str) -> list[_Token]:
        """With empty ones at the end, so that looking ahead needs no care."""
        raw, tokens = query.encode(), [_Token(0)]
        offset = start = 0
        for place, kind in self._tokenize(query):
            start, offset = start + len(raw[offset:place].decode()), place
            if kind.name != "comment" and start >= tokens[-1].end and (found := _TOKEN.match(query, start)):
                tokens.append(_Token(start, found[0], kind.name == "identifier"))
        return tokens[1:] + [_Token(len(query))] * 6

    def _attach(self, tokens: list[_Token]) -> bool:
        index = next((index for index, token in enumerate(tokens) if token.text.startswith("'")), 0)
        if not is_sqlite(path := tokens[index].value.removeprefix("sqlite:")):
            return False
        self._copies.attach(path, tokens[index + 2].value if tokens[index + 1].word == "as" else _stem(path))
        return True

    def _file(self, token: _Token, following: _Token) -> _Edit | None:
        path = token.value
        if "." in path and is_sqlite(path):
            source = self._copies.table(path, None)
        elif path.lower().endswith((".csv", ".tsv")) and (reading := csv_files.reading(path, self._scratch)):
            source = f"read_csv({', '.join(reading)})"
        else:
            return None
        alias = "" if following.word == "as" or following.is_name else f" AS {identifier(_stem(path))}"
        return token.start, token.end, f"(FROM {source}){alias}"

    def _call(self, tokens: list[_Token], index: int) -> _Edit | None:
        name, _, first, comma, second, closing = tokens[index : index + 6]
        if not first.text.startswith("'") or comma.word not in (",", ")"):
            return None
        if name.word == "sqlite_scan" and closing.word == ")":
            if not is_sqlite(first.value):
                raise OSError(f"{literal(first.value)} is not an SQLite file.")
            return name.start, closing.end, f"(FROM {self._copies.table(first.value, second.value)})"
        if name.word not in _CSV_READERS:
            return None
        given, depth = set(), 0
        for token in tokens[index + 1 :]:
            if not (depth := depth + (token.word == "(") - (token.word == ")")):
                break
            given.add(token.word)
        reading = csv_files.reading(first.value, self._scratch, given)
        return (first.start, first.end, ", ".join(reading)) if reading else None


def _stem(path: str) -> str:
    return os.path.basename(path).partition(".")[0] or "file"
