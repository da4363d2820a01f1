"""Finds the CSV and SQLite files that a statement names, and has DuckDB read them rightly."""

from __future__ import annotations

import os
import re
from collections.abc import Callable
from typing import Any, NamedTuple

from space_runtime.interpreters.csv_files import CsvFiles
from space_runtime.interpreters.quoting import identifier, literal
from space_runtime.interpreters.sqlite_files import Copies, is_sqlite

_TOKEN = re.compile(r"""'(?:[^']|'')*'|"(?:[^"]|"")*"|\w+(?:\.\w+)*|.""", re.DOTALL)
_BEFORE_A_TABLE = ("from", "join", "describe", "summarize", "pivot", "unpivot")
_AFTER_THE_TABLES = ("select", "where", "group", "having", "qualify", "window", "order", "limit", "set")
_NO_ALIAS = {
    *_AFTER_THE_TABLES,
    *("join", "inner", "left", "right", "full", "cross", "natural", "positional", "asof", "semi", "anti"),
    *("on", "using", "union", "except", "intersect", "offset", "fetch", "returning", "tablesample"),
    *("pivot", "unpivot", "when", "with"),
}
_CSV_READERS = ("read_csv", "read_csv_auto")


class _Token(NamedTuple):
    start: int
    text: str = ""

    @property
    def is_text(self) -> bool:
        return self.text.startswith("'")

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
        self._csv = CsvFiles(scratch)
        self._copies = Copies(connection, scratch)

    def prepare(self, query: str) -> str | None:
        """The statement to run in its place, or None if it has been carried out."""
        self._copies.refresh()
        self._csv.refresh()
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
                edit = self._copy(tokens, index + 1) if copying else None
            elif token.word in _AFTER_THE_TABLES:
                in_tables[-1] = False
            elif tokens[index + 1].word == "(":
                edit = self._call(tokens, index)
            elif in_tables[-1] if before in (",", "from") else before in _BEFORE_A_TABLE:
                edit = self._file(
                    token, before not in ("describe", "summarize") and _lacks_alias(tokens[index + 1])
                )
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
                tokens.append(_Token(start, found[0]))
        return tokens[1:] + [_Token(len(query))] * 6

    def _attach(self, tokens: list[_Token]) -> bool:
        index = next((index for index, token in enumerate(tokens) if token.is_text), 0)
        if not is_sqlite(path := tokens[index].value.removeprefix("sqlite:")):
            return False
        self._copies.attach(path, tokens[index + 2].value if tokens[index + 1].word == "as" else _stem(path))
        return True

    def _file(self, token: _Token, needs_alias: bool) -> _Edit | None:
        path = token.value
        if "." in path and is_sqlite(path):
            source = self._copies.table(path, None)
        elif _is_csv(token):
            source = f"read_csv({self._arguments([path], set())})"
        else:
            return None
        alias = f" AS {identifier(_stem(path))}" if needs_alias else ""
        return token.start, token.end, f"(FROM {source}){alias}"

    def _call(self, tokens: list[_Token], index: int) -> _Edit | None:
        name, _, first, comma, second, closing = tokens[index : index + 6]
        if name.word == "sqlite_scan" and first.is_text and (comma.word, closing.word) == (",", ")"):
            if not is_sqlite(first.value):
                raise OSError(f"{literal(first.value)} is not an SQLite file.")
            return name.start, closing.end, f"(FROM {self._copies.table(first.value, second.value)})"
        if name.word not in _CSV_READERS:
            return None
        inside = _bracketed(tokens[index + 1 :])
        words = [token.word for token in inside]
        count = words.index("]") + 1 if first.word == "[" and "]" in words else 1
        paths = inside[1 : count - 1 : 2] if count > 1 else inside[:1]
        if not (paths and all(each.is_text for each in paths) and words[count : count + 1] in ([], [","])):
            return None
        return first.start, inside[count - 1].end, self._arguments([each.value for each in paths], set(words))

    def _arguments(self, patterns: list[str], given: set[str]) -> str:
        paths, options = self._csv.reading(patterns, given)
        listed = literal(paths[0]) if len(paths) == 1 else f"[{', '.join(map(literal, paths))}]"
        return ", ".join([listed, *(f"{name} = {value}" for name, value in options.items())])

    def _copy(self, tokens: list[_Token], index: int) -> _Edit | None:
        """`COPY table FROM 'file.csv' (options)`. The table says what its columns hold."""
        file, following = tokens[index : index + 2]
        if not _is_csv(file) or following.word not in ("", ";", "("):
            return None
        given = {token.word for token in _bracketed(tokens[index + 1 :])} - {"format"}
        (path,), options = self._csv.reading([file.value], given | {"types"})
        if not (added := ", ".join(f"{name} {value}" for name, value in options.items())):
            return None
        if following.word == "(":
            return file.start, following.end, f"{literal(path)} ({added}, "
        return file.start, file.end, f"{literal(path)} ({added})"


def _bracketed(tokens: list[_Token]) -> list[_Token]:
    """What is inside the bracket with which they begin."""
    depth = 0
    for index, token in enumerate(tokens):
        if not (depth := depth + (token.word == "(") - (token.word == ")")):
            return tokens[1:index]
    return []


def _is_csv(token: _Token) -> bool:
    if not token.value.lower().endswith((".csv", ".tsv")):
        return False
    return token.is_text or os.path.isfile(token.value)


def _lacks_alias(following: _Token) -> bool:
    return following.word in _NO_ALIAS or not re.match(r'["\w]', following.text)


def _stem(path: str) -> str:
    return os.path.basename(path).partition(".")[0] or "file"
