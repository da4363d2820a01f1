"""Scripts, styles and images, straight from the package: there is no collected copy to go stale."""

import gzip
import hashlib
import mimetypes
import re
from functools import cache, lru_cache
from pathlib import Path
from typing import NamedTuple

from django.contrib.staticfiles import finders
from django.contrib.staticfiles.storage import StaticFilesStorage
from django.core.exceptions import SuspiciousFileOperation
from django.http import HttpRequest, HttpResponse
from django.utils.cache import get_conditional_response
from django.views.decorators.http import require_safe

from tenants.errors import NotFound

_EDITION_LENGTH = 12
_ANY_EDITION = re.compile(rf"^[0-9a-f]{{{_EDITION_LENGTH}}}/")
_FOR_GOOD = "public, max-age=31536000, immutable"

# Not the machine's own table, which may call JavaScript plain text.
_TYPES = mimetypes.MimeTypes()
_TYPES.add_type("text/javascript", ".js")
_TYPES.add_type("font/woff2", ".woff2")


class _Asset(NamedTuple):
    plain: bytes
    gzipped: bytes
    etag: str


class _Edition(NamedTuple):
    name: str
    etags: dict[str, str]


@lru_cache(maxsize=256)
def _load(path: Path, modified_ns: int) -> _Asset:
    content = path.read_bytes()
    return _Asset(content, gzip.compress(content, 6), _etag(content))


def _etag(content: bytes) -> str:
    return f'W/"{hashlib.sha256(content).hexdigest()[:32]}"'


@cache
def _edition() -> _Edition:
    """One for all files, since modules import each other by relative addresses."""
    paths = {name: where.path(name) for each in finders.get_finders() for name, where in each.list(None)}
    etags = {name: _etag(Path(path).read_bytes()) for name, path in sorted(paths.items())}
    return _Edition(hashlib.sha256(repr(etags).encode()).hexdigest()[:_EDITION_LENGTH], etags)


class EditionStorage(StaticFilesStorage):
    """With the edition in their addresses, a browser needn't ask about each file for each page."""

    def url(self, name: str | None) -> str:
        return super().url(f"{_edition().name}/{name}")


@require_safe
def static_file(request: HttpRequest, name: str) -> HttpResponse:
    edition, bare_name = _edition(), _ANY_EDITION.sub("", name)
    try:
        found = finders.find(bare_name)
    except (SuspiciousFileOperation, ValueError):
        found = None
    if not found or not (path := Path(found)).is_file():
        raise NotFound("No such file.")
    asset = _load(path, path.stat().st_mtime_ns)
    # During an upgrade the file may have been replaced, or the address may be of another portal's edition.
    is_true = name == f"{edition.name}/{bare_name}" and edition.etags.get(bare_name) == asset.etag
    caching = _FOR_GOOD if is_true else "no-cache"
    compress = "gzip" in request.headers.get("Accept-Encoding", "")
    response = HttpResponse(
        asset.gzipped if compress else asset.plain,
        content_type=_TYPES.guess_type(path.name)[0] or "application/octet-stream",
        headers={"ETag": asset.etag, "Cache-Control": caching, "Vary": "Accept-Encoding"},
    )
    if compress:
        response["Content-Encoding"] = "gzip"
    return get_conditional_response(request, etag=asset.etag, response=response) or response
