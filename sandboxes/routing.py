from typing import Any

from django.urls import path

from sandboxes.consumers.node import serve_node
from sandboxes.consumers.terminal import serve_terminal

# Django's `path` is typed for views; Channels routes ASGI applications with it.
_route: Any = path

websocket_urlpatterns = [
    _route("ws/node", serve_node),
    _route("ws/sessions/<uuid:id>/terminal", serve_terminal),
]
