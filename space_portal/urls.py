"""The portal's own HTTP routes. E2B's API, at other root paths, has `e2b_api.api.urls`."""

from django.urls import include, path
from django.views.generic import RedirectView

from space_portal import api_docs, monitoring, static_files

_APPS = (
    "tenants",
    "sandboxes",
    "credentials",
    "network",
    "ports",
    "snapshots",
    "cells",
    "builds",
    "events",
    "dashboard",
)

urlpatterns = [
    path("", RedirectView.as_view(url="/app/")),
    path("app", RedirectView.as_view(url="/app/")),
    path("healthz", monitoring.health),
    path("readyz", monitoring.readiness),
    path("metrics", monitoring.prometheus),
    path("static/<path:name>", static_files.static_file),
    path("api/v1/openapi.json", api_docs.ApiDocument.as_view(), name="openapi"),
    path("api/v1/docs", api_docs.ApiDocs.as_view(url_name="openapi"), name="api-docs"),
    *(path("api/v1/", include(f"{app}.api.urls")) for app in (*_APPS, "toolbox")),
    *(path("app/", include(f"{app}.pages.urls")) for app in _APPS),
]

handler400 = "space_portal.error_views.bad_request"
handler403 = "space_portal.error_views.forbidden"
handler404 = "space_portal.error_views.not_found"
handler500 = "space_portal.error_views.server_error"
