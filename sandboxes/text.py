"""Names from a sandbox are bytes. In Python those that aren't UTF-8 are held as lone surrogates."""

from collections.abc import Iterable
from urllib.parse import quote


def _exact_bytes(text: str) -> bytes:
    try:
        return text.encode("utf-8", "surrogateescape")
    except UnicodeEncodeError:
        return text.encode("utf-8", "backslashreplace")


def shown(text: str) -> str:
    """Valid Unicode, with each byte that isn't UTF-8 written like `\\xe9`."""
    return _exact_bytes(text).decode("utf-8", "backslashreplace")


def encoded(path: str) -> str:
    """The exact bytes, percent-encoded for a query string."""
    return quote(_exact_bytes(path))


def sentence(text: str) -> str:
    """Words that may quote a sandbox, made fit for a database and a page."""
    return shown(text[:2000]).replace("\0", "\\x00")


def typed_labels(typed: Iterable[str]) -> dict[str, str]:
    """Each is `name=value`, or just a name. Blank ones don't count."""
    pairs = (each.partition("=") for each in typed if each.strip())
    return {name.strip(): value.strip() for name, _, value in pairs}
