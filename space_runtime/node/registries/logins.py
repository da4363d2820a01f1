"""Mirrors' addresses, and the passwords that the node has for them."""

import base64
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from urllib.parse import unquote, urlsplit, urlunsplit


@dataclass(frozen=True)
class Mirror:
    """`url` holds no password, so a sandbox may be told it."""

    url: str
    authorization: str = field(default="", repr=False)


@dataclass(frozen=True)
class Login:
    """`machine` is a host, optionally with a scheme, port and path, as in apt's auth.conf."""

    machine: str
    user: str
    password: str = field(repr=False)

    def fits(self, url: str) -> bool:
        wanted, parts = (
            urlsplit(self.machine if "://" in self.machine else f"//{self.machine}"),
            urlsplit(url),
        )
        return (
            wanted.scheme in ("", parts.scheme)
            and wanted.hostname == parts.hostname
            and wanted.port in (None, parts.port)
            and f"{parts.path}/".startswith(wanted.path)
        )


def mirror(url: str, logins: Iterable[Login] = ()) -> Mirror:
    """Raises ValueError for what the gateway could not fetch."""
    parts = urlsplit(url.strip())
    if parts.scheme not in ("http", "https") or not parts.hostname or parts.port == 0:
        raise ValueError("Not a web address.")
    bare = urlunsplit((parts.scheme, parts.netloc.rpartition("@")[2], parts.path, "", ""))
    login = next((login for login in logins if login.fits(bare)), None)
    if login and parts.password is None:
        return Mirror(bare, basic(login.user, login.password))
    if parts.username is not None:
        return Mirror(bare, basic(unquote(parts.username), unquote(parts.password or "")))
    return Mirror(bare)


def basic(user: str, password: str) -> str:
    return "Basic " + base64.b64encode(f"{user}:{password}".encode(errors="surrogateescape")).decode()


def read_logins(*paths: Path) -> list[Login]:
    """Of files in the netrc format. The standard library's reader keeps only one entry for each machine."""
    entries: list[dict[str, str]] = []
    for path in paths:
        lines = (line for line in read_text(path).splitlines() if not line.lstrip().startswith("#"))
        words = iter(" ".join(lines).split())
        for word in words:
            if word in ("machine", "default"):
                entries.append({})
            if entries and word in ("machine", "login", "password"):
                entries[-1][word] = unquoted(next(words, ""))
    named = (entry for entry in entries if "machine" in entry)
    return [Login(each["machine"], each.get("login", ""), each.get("password", "")) for each in named]


def read_text(path: Path) -> str:
    with suppress(OSError):
        return path.read_text(errors="surrogateescape")
    return ""


def unquoted(text: str) -> str:
    return text[1:-1] if len(text) > 1 and text[0] == text[-1] and text[0] in "\"'" else text
