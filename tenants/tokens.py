"""Random secrets that are shown once and then known only by their hash."""

import hashlib


def digest(token: str) -> str:
    """A fast hash is enough: these tokens are random, so there is nothing to guess."""
    return hashlib.sha256(token.encode(errors="backslashreplace")).hexdigest()
