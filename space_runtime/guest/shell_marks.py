"""Separates a terminal's output from the marks that `bashrc` puts into it."""

import re
from collections.abc import Iterator
from typing import NamedTuple

HIDDEN = "(kept out of the history)"

_OPENING = b"\x1b]7770;"
_CLOSING = b"\a"
_LONGEST_MARK = 128 * 1024
_HISTORY_NUMBER = re.compile(r"^ *\d+[ *] ")


class Started(NamedTuple):
    command: str


class Ended(NamedTuple):
    exit_code: int


class Prompt:
    """The shell waits for a line, without a time limit."""


class Marks:
    def __init__(self) -> None:
        self._held = b""
        self._last_in_history: str | None = None

    def feed(self, data: bytes) -> Iterator[bytes | Started | Ended | Prompt]:
        data, self._held = self._held + data, b""
        while (start := data.find(_OPENING)) >= 0:
            yield data[:start]
            body, closed, rest = data[start + len(_OPENING) :].partition(_CLOSING)
            if not closed:
                # What never ends is not one of ours.
                if len(body) > _LONGEST_MARK:
                    yield body
                else:
                    self._held = data[start:]
                return
            kind, _, value = body.decode(errors="replace").partition(";")
            if kind == "start":
                text = _HISTORY_NUMBER.sub("", value.replace("\r\n", "\n")).strip()
                yield Started(HIDDEN if value == self._last_in_history else text)
            elif kind == "end" and (found := re.fullmatch("([0-9]{1,3});(.*)", value, re.DOTALL)):
                self._last_in_history = found[2]
                yield Ended(int(found[1]))
            elif kind == "prompt":
                yield Prompt()
            data = rest
        # A terminal shows nothing for the start of an escape sequence, so holding that back delays nothing.
        escape = data.rfind(_OPENING[:1], -len(_OPENING))
        if escape >= 0 and _OPENING.startswith(data[escape:]):
            data, self._held = data[:escape], data[escape:]
        yield data
