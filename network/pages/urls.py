from django.urls import path

from network.pages import dialogs, session, tenant

_SESSION = "sessions/<uuid:id>/network"

app_name = "network"
urlpatterns = [
    path("network", tenant.overview, name="overview"),
    path("network/waiting", tenant.waiting, name="waiting"),
    path("network/switches/<slug:name>/on", tenant.turn, {"on": True}, name="turn_on"),
    path("network/switches/<slug:name>/off", tenant.turn, {"on": False}, name="turn_off"),
    path("network/rules/new", dialogs.allow, name="allow"),
    path("network/rules/<uuid:id>/confirm", dialogs.confirm, name="confirm"),
    path("network/rules/<uuid:id>/remove", dialogs.remove, name="remove"),
    path("network/requests/<uuid:id>", dialogs.review, name="review"),
    path("network/requests/<uuid:id>/refuse", dialogs.refuse, name="refuse"),
    path(_SESSION, session.log, name="session_log"),
    path(f"{_SESSION}/access", session.access, name="session_access"),
    path(f"{_SESSION}/allow", dialogs.allow, name="session_allow"),
]
