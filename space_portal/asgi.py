"""The ASGI application: Django for HTTP and Channels for websockets. A preview's origin reaches neither."""

import os
from typing import Any, cast

import django

os.environ.setdefault("DJANGO_SETTINGS_MODULE", "space_portal.settings")
django.setup(set_prefix=False)

from channels.routing import ProtocolTypeRouter, URLRouter  # noqa: E402
from django.urls import re_path  # noqa: E402

from e2b_api.routing import claim_host  # noqa: E402
from ports.origins import is_preview_host  # noqa: E402
from ports.preview.application import serve_preview  # noqa: E402
from ports.routing import websocket_urlpatterns as tunnels  # noqa: E402
from sandboxes.consumers.asgi import Receive, Scope, Send, header  # noqa: E402
from sandboxes.routing import websocket_urlpatterns  # noqa: E402
from space_portal.server.handler import StreamingHandler, refuse_websocket  # noqa: E402

WEBSOCKET_ROUTES = [*websocket_urlpatterns, *tunnels]

_portal = ProtocolTypeRouter(
    {
        "http": StreamingHandler(),
        "websocket": URLRouter([*WEBSOCKET_ROUTES, re_path("", cast(Any, refuse_websocket))]),
    }
)


async def application(scope: Scope, receive: Receive, send: Send) -> None:
    if not is_preview_host(host := header(scope, b"host")):
        await _portal(scope, receive, send)
    elif scope["type"] == "http" and (claimed := claim_host(dict(scope), host)):
        await _portal(claimed, receive, send)
    else:
        await serve_preview(scope, receive, send)
