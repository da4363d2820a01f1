"""Calls to the REST API."""

import json
from collections.abc import Iterator
from http.client import HTTPException
from typing import Any
from urllib.error import HTTPError
from urllib.parse import urlencode, urlsplit
from urllib.request import ProxyHandler, Request, build_opener

from space_client.errors import ClientError
from space_client.settings import Settings

_TIMEOUT_SECONDS = 60


def get(settings: Settings, path: str) -> Any:
    request = Request(f"{settings.url}/api/v1{path}")
    request.add_unredirected_header("Authorization", settings.authorization)
    opener = build_opener(ProxyHandler({} if settings.is_local else None))
    try:
        with opener.open(request, timeout=_TIMEOUT_SECONDS) as reply:
            return json.load(reply)
    except HTTPError as refusal:
        try:
            message = json.load(refusal)["error"]["message"]
        except (ValueError, LookupError, TypeError):
            message = f"{settings.url} answered with status {refusal.code}. Is that the portal?"
        raise ClientError(message) from None
    except (OSError, HTTPException) as error:
        raise ClientError(f"Can't reach {settings.url}: {getattr(error, 'reason', error)}") from None
    except ValueError:
        raise ClientError(f"{settings.url} did not answer in JSON. Is that the portal?") from None


def every(settings: Settings, path: str, **filters: str) -> Iterator[dict[str, Any]]:
    """Follows a list through its pages."""
    query = urlencode({**filters, "limit": 1000}, errors="replace")
    while query:
        page = get(settings, f"{path}?{query}")
        yield from page["results"]
        query = urlsplit(page["next"] or "").query
