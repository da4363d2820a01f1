"""What a node says of itself. It may be a tenant's own machine, and what it says is shown to others."""

import re
from typing import Any

from sandboxes.text import sentence
from space_runtime.wire import Message, WireError
from tenants.isolation import Level

FIGURES = (
    "cpus",
    "load",
    "memory_total_mb",
    "memory_available_mb",
    "disk_total_mb",
    "disk_free_mb",
    "sandboxes",
)

_MOST_ITEMS = 50
_ADDRESS = re.compile(r"[0-9a-f]{64}")
_WORD = re.compile(r"[a-z0-9_]{1,32}")


def hello(said: Message) -> dict[str, Any]:
    """As columns of its row."""
    try:
        return {
            "version": _text(said["version"])[:64],
            "template_address": said["template"] and _matching(_ADDRESS, said["template"]),
            "backends": [_backend(each) for each in said["backends"][:_MOST_ITEMS]],
            "problems": [
                {name: _text(each[name]) for name in ("what", "fix")}
                for each in said["problems"][:_MOST_ITEMS]
            ],
            "registries": [_text(each) for each in said.get("registries", [])[:_MOST_ITEMS]],
        }
    except (KeyError, TypeError, AttributeError, ValueError):
        raise _malformed("hello") from None


def health(said: object) -> dict[str, float]:
    figures: dict[str, Any] = {name: said.get(name) if isinstance(said, dict) else None for name in FIGURES}
    if not all(type(each) in (int, float) and 0 <= each < 2**53 for each in figures.values()):
        raise _malformed("health")
    return figures


def _backend(said: Message) -> Message:
    enforcement = list(said["enforcement"].items())[:_MOST_ITEMS]
    return {
        "name": _matching(_WORD, said["name"]),
        "isolation": _text(said["isolation"]),
        "level": said["level"] if said.get("level") in Level.values else Level.CONTAINER.value,
        "memory_snapshots": said["memory_snapshots"] is True,
        "diff_from_outside": said.get("diff_from_outside", True) is True,
        "losses": [_text(each) for each in said["losses"][:_MOST_ITEMS]],
        "enforcement": {_matching(_WORD, name): _matching(_WORD, how) for name, how in enforcement},
    }


def _text(value: object) -> str:
    if not isinstance(value, str):
        raise TypeError
    return sentence(value)


def _matching(pattern: re.Pattern[str], value: str) -> str:
    if not pattern.fullmatch(value):
        raise ValueError
    return value


def _malformed(what: str) -> WireError:
    return WireError("protocol", f"The node's {what} is malformed.")
