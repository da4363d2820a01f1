"""What a tool gives back, small enough for a model's context."""

import base64
import re
from collections.abc import Iterable
from dataclasses import dataclass, field

from sandboxes.previews.images import image_type
from sandboxes.text import shown

MAX_TEXT = 16_000
MAX_IMAGES = 4
MAX_IMAGE_BYTES = 2 * 2**20

_IMAGE_TYPES = ("image/png", "image/jpeg", "image/gif", "image/webp")
_ESCAPES = re.compile(r"\x1b\[[0-9;?]{0,40}[A-Za-z]")
_LEAST_SHARE = 200


@dataclass(frozen=True)
class Image:
    mime_type: str
    data: str  # In base64.


@dataclass(frozen=True)
class Answer:
    text: str
    images: list[Image] = field(default_factory=list)
    is_error: bool = False


def as_image(content: bytes) -> Image | None:
    """By its first bytes: a model's API refuses the whole conversation over one wrongly named image."""
    kind = image_type(content)
    if kind not in _IMAGE_TYPES or len(content) > MAX_IMAGE_BYTES:
        return None
    return Image(kind, base64.b64encode(content).decode())


def shortened(text: str, most: int = MAX_TEXT) -> str:
    """Keeps both ends, since a failure is mostly told last."""
    if len(text) <= most:
        return text
    half = most // 2 - 25
    return f"{text[:half]}\n[{len(text) - 2 * half:,} characters left out]\n{text[-half:]}"


def sections(parts: Iterable[tuple[str, str]]) -> str:
    """Titled texts. The long ones share what room the short ones leave, so that a flood hides nothing."""
    kept = [(title, _ESCAPES.sub("", shown(text)).rstrip()) for title, text in parts if text.strip()]
    room = MAX_TEXT - sum(len(title) + 4 for title, _ in kept)
    share = room
    for left, size in zip(range(len(kept), 0, -1), sorted(len(text) for _, text in kept), strict=True):
        if size > (share := room // left):
            break
        room -= size
    share = max(share, _LEAST_SHARE)
    return "\n\n".join((f"{title}:\n" if title else "") + shortened(text, share) for title, text in kept)
