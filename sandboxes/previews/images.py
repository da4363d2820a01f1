"""Raster images, known by their first bytes. A name proves nothing, and SVG is a document with scripts."""

import re

from django.http import StreamingHttpResponse

from sandboxes.api.responses import inert
from tenants.errors import SpaceError, TooLarge

MAX_IMAGE_BYTES = 16 * 2**20

_SIGNATURES = {
    "image/png": rb"\x89PNG\r\n\x1a\n",
    "image/jpeg": rb"\xff\xd8\xff",
    "image/gif": rb"GIF8[79]a.{0,8}[\x00-\x08]",
    "image/webp": rb"RIFF....WEBPVP8",
    "image/avif": rb"\0...ftypavi[fs]",
    "image/bmp": rb"BM....\0\0\0\0....[\x0c\x28\x34\x38\x6c\x7c]\0\0\0",
    "image/x-icon": rb"\0\0\x01\0[\x01-\x40]\0...\0[\0\x01]\0",
}


def image_type(start: bytes) -> str | None:
    return next((kind for kind, pattern in _SIGNATURES.items() if re.match(pattern, start, re.DOTALL)), None)


def check_size(size: int) -> None:
    if size > MAX_IMAGE_BYTES:
        raise TooLarge(f"An image is shown only up to {MAX_IMAGE_BYTES:,} bytes. Download it instead.")


def image_response(data: bytes) -> StreamingHttpResponse:
    check_size(len(data))
    if (kind := image_type(data)) is None:
        message = "This isn't a PNG, JPEG, GIF, WebP, AVIF, BMP or ICO image."
        raise SpaceError(message, code="not_an_image", status=415)
    return inert(iter([data]), kind)
