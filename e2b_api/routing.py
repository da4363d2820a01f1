"""Which requests are for this API: some paths at the portal's root, and some hosts of the preview domain."""

import re
from typing import Any
from urllib.parse import urlsplit

from django.conf import settings
from django.http import HttpRequest
from django.utils.deprecation import MiddlewareMixin

from ports.origins import Preview

ENVD_PORT, INTERPRETER_PORT = 49983, 49999
# Set in the scope of a request to one of those hosts: the sandbox that it names, or None.
HOST_NAMES = "e2b_sandbox"

_PATHS = re.compile(
    r"/(v[23]|sandboxes|snapshots|templates|default-templates|secrets|volumes|health|files|execute|contexts"
    r"|process\.Process|filesystem\.Filesystem)(/|$)"
)


def is_ours(scope: dict[str, Any]) -> bool:
    return HOST_NAMES in scope or bool(_PATHS.match(scope["path"]))


def claim_host(scope: dict[str, Any], host: str) -> dict[str, Any] | None:
    """For `api.DOMAIN`, and E2B's two ports of a sandbox: the scope with which the portal serves it."""
    preview = Preview.at(host)
    is_api = host.lower().partition(":")[0] == f"api.{urlsplit(settings.SPACE_PREVIEW_URL).hostname}"
    if not (is_api or (preview and preview.port in (ENVD_PORT, INTERPRETER_PORT))):
        return None
    headers = [(name, b"localhost" if name == b"host" else value) for name, value in scope["headers"]]
    return scope | {"headers": headers, HOST_NAMES: preview and preview.session_id}


class RoutingMiddleware(MiddlewareMixin):
    def process_request(self, request: HttpRequest) -> None:
        if is_ours(getattr(request, "scope", {"path": request.path})):
            vars(request)["urlconf"] = "e2b_api.api.urls"
