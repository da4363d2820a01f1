"""What the commands show and ask. Names and messages may be a sandbox's, and must not steer a terminal."""

import argparse
import getpass
import json
import sys
import time
from collections.abc import Iterable, Sequence
from datetime import datetime
from importlib import import_module
from typing import Self

from space_client.errors import ClientError

_BAR = 24


def tame(text: str, keep: str = "") -> str:
    return "".join(char if char.isprintable() or char in keep else repr(char)[1:-1] for char in text)


def note(text: str, end: str = "\n") -> None:
    """For people, so not on standard output."""
    print(tame(text, "\n\t"), end=end, file=sys.stderr, flush=True)


def show_log(text: str) -> None:
    note(text.replace("\r\n", "\n").replace("\r", "\n"), end="")


def report(options: argparse.Namespace, raw: object, *lines: str) -> None:
    for line in [json.dumps(raw, indent=2)] if options.json else map(tame, lines):
        print(line)


def table(titles: Sequence[str], rows: Iterable[Sequence[object]]) -> list[str]:
    cells = [[tame(_text(value)) for value in row] for row in (titles, *rows)]
    widths = [max(len(row[index]) for row in cells) for index in range(len(titles))]
    return ["  ".join(map(str.ljust, row, widths)).rstrip() for row in cells]


def _text(value: object) -> str:
    return f"{value.astimezone():%Y-%m-%d %H:%M:%S}" if isinstance(value, datetime) else str(value)


def ask_secret(prompt: str) -> str:
    """Never from an argument, which other users and the shell's history can see."""
    secret = getpass.getpass(f"{prompt}: ") if sys.stdin.isatty() else sys.stdin.read().removeprefix("\ufeff")
    if not (secret := secret.strip("\r\n")):
        raise ClientError(f"{prompt}: Type it, or pipe it in.")
    return secret


def confirm(consequence: str) -> None:
    if not sys.stdin.isatty():
        raise ClientError(f"{consequence} Add --yes to go ahead.")
    note(f"{consequence} Go ahead? [y/N] ", end="")
    if sys.stdin.readline().strip().lower() not in ("y", "yes"):
        raise ClientError("Nothing was changed.")


class Progress:
    """A bar on a terminal, and nothing elsewhere."""

    def __init__(self, unit: str = "MB", scale: float = 1e6) -> None:
        self._unit, self._scale, self._shown_at = unit, scale, 0.0

    def __call__(self, done: int, total: int | None) -> None:
        if not sys.stderr.isatty() or (done != total and time.monotonic() - self._shown_at < 0.1):
            return
        self._shown_at = time.monotonic()
        amounts = " of ".join(
            f"{round(each / self._scale, 1):g}" for each in (done, total) if each is not None
        )
        bar = f"[{'#' * (_BAR * min(done, total) // total):<{_BAR}}] " if total else ""
        print(f"\r{bar}{amounts} {self._unit}\x1b[K", end="", file=sys.stderr, flush=True)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if self._shown_at:
            print(file=sys.stderr)


def completion(options: argparse.Namespace) -> None:
    print(import_module("argcomplete").shellcode(["space"], shell=options.shell))
