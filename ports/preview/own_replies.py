"""What the portal itself says at a preview's origin. It has no static files there, so all is inline."""

import secrets
from functools import cache
from pathlib import Path
from typing import Any

from django.contrib.staticfiles import finders
from django.template.loader import render_to_string

from ports.preview.request import Request
from tenants.api.exceptions import error_response
from tenants.errors import SpaceError

_TITLES = {
    "not_listening": "Nothing is listening yet",
    "paused": "This preview is paused",
    "link_ended": "This link has ended",
    "expired": "This address was used up",
    "not_found": "There is no such preview",
    "bad_reply": "The server's reply can't be shown",
}
_RELOAD_SECONDS = 3


async def reply(request: Request, status: int, headers: dict[str, str], body: bytes = b"") -> None:
    fields = {
        "Cache-Control": "no-store",
        "Referrer-Policy": "no-referrer",
        "X-Content-Type-Options": "nosniff",
        "Content-Length": str(len(body)),
        **headers,
    }
    await request.start_reply(status, [(name.encode(), value.encode()) for name, value in fields.items()])
    await request.send_body(body, more=False)


async def page(request: Request, status: int, template: str, **context: Any) -> None:
    nonce = secrets.token_urlsafe(16)
    policy = (
        f"default-src 'none'; style-src 'nonce-{nonce}'; script-src 'nonce-{nonce}'; connect-src 'self'; "
        "img-src data:; base-uri 'none'; form-action 'none'; frame-ancestors 'self'"
    )
    text = render_to_string(template, {"nonce": nonce, "styles": _styles(), **context})
    headers = {"Content-Type": "text/html; charset=utf-8", "Content-Security-Policy": policy}
    await reply(request, status, headers, text.encode())


async def refuse(request: Request, error: SpaceError, sign_in_url: str = "") -> None:
    if not request.is_navigation:
        response = error_response(error)
        return await reply(request, error.status, dict(response.items()), response.content)
    await page(
        request,
        error.status,
        "ports/preview/refusal.html",
        title=_TITLES.get(error.code, "This preview can't be shown"),
        error=error,
        reload_seconds=_RELOAD_SECONDS if error.code == "not_listening" else None,
        sign_in_url=sign_in_url,
    )


@cache
def _styles() -> str:
    return "".join(
        Path(str(finders.find(f"css/{name}.css"))).read_text() for name in ("tokens", "preview-notice")
    )
