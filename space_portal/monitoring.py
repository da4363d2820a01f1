"""The routes that monitors and load balancers ask."""

import hmac
from contextlib import suppress

from django.conf import settings
from django.db import Error as DatabaseFailure
from django.db import connection
from django.http import HttpRequest, HttpResponse, JsonResponse
from django.views.decorators.http import require_safe
from prometheus_client import generate_latest
from prometheus_client.exposition import CONTENT_TYPE_PLAIN_0_0_4

from space_portal import metrics
from tenants.access import bearer_token
from tenants.errors import NotFound, Unauthenticated
from tenants.tokens import digest


@require_safe
def health(request: HttpRequest) -> HttpResponse:
    """Whether this process answers. Restarting it would not mend a service that is down."""
    return JsonResponse({"status": "ok"})


@require_safe
def readiness(request: HttpRequest) -> HttpResponse:
    """Only the database counts: without Redis or the store, a portal still serves sessions."""
    with suppress(DatabaseFailure), connection.cursor() as cursor:
        cursor.execute("SELECT 1 FROM django_migrations LIMIT 1")
        return JsonResponse({"status": "ready"})
    return JsonResponse({"status": "database_unavailable"}, status=503)


@require_safe
def prometheus(request: HttpRequest) -> HttpResponse:
    if not settings.SPACE_METRICS_TOKEN:
        raise NotFound("Metrics are off. Set SPACE_METRICS_TOKEN to have them.")
    given = bearer_token(request.headers.get("Authorization", ""))
    if not hmac.compare_digest(digest(given), digest(settings.SPACE_METRICS_TOKEN)):
        raise Unauthenticated("Send SPACE_METRICS_TOKEN in the header `Authorization: Bearer TOKEN`.")
    return HttpResponse(generate_latest(metrics.registry), content_type=CONTENT_TYPE_PLAIN_0_0_4)
