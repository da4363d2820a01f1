"""The REST routes that a key limited to one session may call. Every other route refuses it.

List a route only if it reaches its session through `sandboxes.access`, tells of nothing else in the
tenant, and can neither widen what the session may do nor erase what it did.
"""

from django.http import HttpRequest

from tenants.errors import Forbidden

_SESSION = "sessions/<uuid:id>"
_COMMAND = f"{_SESSION}/commands/<uuid:command_id>"
_SNAPSHOT = "snapshots/<uuid:id>"

OPEN_ROUTES = {
    "api-keys/current": "GET DELETE",
    "sessions": "GET",
    _SESSION: "GET",
    f"{_SESSION}/pause": "POST",
    f"{_SESSION}/resume": "POST",
    f"{_SESSION}/events": "GET",
    f"{_SESSION}/commands": "GET POST",
    _COMMAND: "GET",
    f"{_COMMAND}/output": "GET",
    f"{_COMMAND}/input": "POST",
    f"{_COMMAND}/stop": "POST",
    f"{_SESSION}/terminals": "GET",
    f"{_SESSION}/terminals/<str:name>": "DELETE",
    f"{_SESSION}/processes": "GET",
    f"{_SESSION}/files": "GET PUT DELETE",
    f"{_SESSION}/files/list": "GET",
    f"{_SESSION}/files/stat": "GET",
    f"{_SESSION}/files/mkdir": "POST",
    f"{_SESSION}/files/move": "POST",
    f"{_SESSION}/files/archive": "GET PUT",
    f"{_SESSION}/files/text": "GET PUT",
    f"{_SESSION}/files/image": "GET",
    f"{_SESSION}/files/history": "GET",
    f"{_SESSION}/history": "GET",
    f"{_SESSION}/history/<uuid:command_id>": "GET",
    f"{_SESSION}/history/<uuid:command_id>/output": "GET",
    f"{_SESSION}/recordings": "GET",
    f"{_SESSION}/recordings/screen": "GET",
    f"{_SESSION}/recordings/events": "GET",
    f"{_SESSION}/recordings/asciicast": "GET",
    f"{_SESSION}/network": "GET",
    f"{_SESSION}/network/rules": "GET",
    f"{_SESSION}/network/log": "GET",
    f"{_SESSION}/access-requests": "GET POST",
    "access-requests/<uuid:id>": "GET",
    f"{_SESSION}/snapshots": "GET POST",
    f"{_SESSION}/changes": "GET",
    f"{_SESSION}/diff": "GET",
    f"{_SESSION}/export": "GET",
    f"{_SESSION}/comparison": "GET",
    f"{_SESSION}/comparison/folded": "GET",
    f"{_SESSION}/comparison/file": "GET",
    f"{_SESSION}/comparison/image": "GET",
    f"{_SESSION}/comparison/commands": "GET",
    f"{_SESSION}/comparison/patch": "GET",
    f"{_SESSION}/rewind": "GET POST",
    f"{_SESSION}/restore": "GET POST",
    f"{_SESSION}/bisections": "GET POST",
    "bisections/<uuid:id>": "GET",
    "bisections/<uuid:id>/cancel": "POST",
    _SNAPSHOT: "GET",
    f"{_SNAPSHOT}/files": "GET",
    f"{_SNAPSHOT}/files/list": "GET",
    f"{_SNAPSHOT}/files/stat": "GET",
    f"{_SNAPSHOT}/files/image": "GET",
    f"{_SNAPSHOT}/processes": "GET",
    f"{_SNAPSHOT}/terminals": "GET",
}


def route_of(request: HttpRequest) -> str:
    return request.resolver_match.route.removeprefix("api/v1/") if request.resolver_match else ""


def refuse_closed_route(request: HttpRequest) -> None:
    method = "GET" if request.method == "HEAD" else request.method
    if method not in OPEN_ROUTES.get(route_of(request), "").split():
        raise Forbidden(
            "This API key is limited to working in one session, and can't make this call.", code="session_key"
        )
