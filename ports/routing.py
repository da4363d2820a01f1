from typing import Any

from django.urls import path

from ports.consumers import serve_tunnel

# Django's `path` is typed for views; Channels routes ASGI applications with it.
_route: Any = path

websocket_urlpatterns = [
    _route("ws/sessions/<uuid:id>/ports/<int:port>", serve_tunnel),
    _route("ws/sessions/<uuid:id>/ssh", serve_tunnel),
]
