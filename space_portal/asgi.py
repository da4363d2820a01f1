"""The ASGI application: Django for HTTP, Channels for websockets."""

import os
from typing import Any, cast

import django

os.environ.setdefault("DJANGO_SETTINGS_MODULE", "space_portal.settings")
django.setup(set_prefix=False)

from channels.routing import ProtocolTypeRouter, URLRouter  # noqa: E402
from django.urls import re_path  # noqa: E402

from sandboxes.routing import websocket_urlpatterns  # noqa: E402
from space_portal.server.handler import StreamingHandler, refuse_websocket  # noqa: E402

application = ProtocolTypeRouter(
    {
        "http": StreamingHandler(),
        "websocket": URLRouter([*websocket_urlpatterns, re_path("", cast(Any, refuse_websocket))]),
    }
)
