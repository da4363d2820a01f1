import secrets

from django.http import HttpRequest, HttpResponse
from django.shortcuts import render
from django.views.decorators.clickjacking import xframe_options_sameorigin
from django.views.decorators.http import require_GET

from sandboxes.models import Session
from sandboxes.pages.frame import Panel, panel
from tenants.access import PageRequest


@panel("code")
def console(request: PageRequest, session: Session) -> Panel:
    return "cells/console.html", {}


@require_GET
@xframe_options_sameorigin
def frame(request: HttpRequest) -> HttpResponse:
    """An empty page with no origin, to which the console hands a sandbox's HTML.

    That HTML runs no script and fetches nothing, or the reader's browser would be a way around the gateway.
    """
    nonce = secrets.token_urlsafe(18)
    response = render(request, "cells/frame.html", {"nonce": nonce})
    response["Content-Security-Policy"] = (
        f"sandbox allow-scripts; default-src 'none'; script-src 'nonce-{nonce}'; style-src 'unsafe-inline'; "
        "img-src data:; form-action 'none'; base-uri 'none'; frame-ancestors 'self'"
    )
    return response
