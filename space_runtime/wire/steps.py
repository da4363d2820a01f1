"""How a layer's files cross the guest's link: lines of JSON, with a file's bytes between them.

docs/protocol.md lists the steps.
"""

import json
from typing import Any

# Whole pages, as the store wants them.
PIECE_BYTES = 128 * 1024
MAX_XATTR_BYTES = 128 * 1024
MAX_LINE_BYTES = 4 * MAX_XATTR_BYTES


def line(do: str, **fields: Any) -> bytes:
    return json.dumps({"do": do, **fields}, separators=(",", ":")).encode() + b"\n"


def text(name: bytes) -> str:
    """Each character stands for one byte, whatever the locale."""
    return name.decode("latin-1")


def raw(name: str) -> bytes:
    return name.encode("latin-1")
