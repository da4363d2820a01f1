"""The REST routes that a key limited to one session may call. Every other route refuses it.

List a route only if it reaches its session through `sandboxes.access`, tells of nothing else in the
tenant, and can neither widen what the session may do nor erase what it did.
"""

from django.http import HttpRequest

from tenants.errors import Forbidden

SESSION = "sessions/<uuid:id>"
_COMMAND = f"{SESSION}/commands/<uuid:command_id>"
_CONTEXT = f"{SESSION}/contexts/<slug:context_id>"
_SNAPSHOT = "snapshots/<uuid:id>"

OPEN_ROUTES = {
    "api-keys/current": "GET DELETE",
    # Each tool says for itself whether such a key may use it.
    "mcp": "POST",
    "tools": "GET",
    "tools/<slug:tool>": "POST",
    "sessions": "GET",
    SESSION: "GET",
    f"{SESSION}/pause": "POST",
    f"{SESSION}/resume": "POST",
    f"{SESSION}/events": "GET",
    f"{SESSION}/commands": "GET POST",
    _COMMAND: "GET",
    f"{_COMMAND}/output": "GET",
    f"{_COMMAND}/input": "POST",
    f"{_COMMAND}/stop": "POST",
    f"{SESSION}/code": "POST",
    f"{SESSION}/contexts": "GET POST",
    _CONTEXT: "DELETE",
    f"{_CONTEXT}/interrupt": "POST",
    f"{_CONTEXT}/restart": "POST",
    f"{SESSION}/packages": "POST",
    f"{SESSION}/terminals": "GET",
    f"{SESSION}/terminals/<str:name>": "DELETE",
    f"{SESSION}/processes": "GET",
    f"{SESSION}/files": "GET PUT DELETE",
    f"{SESSION}/files/list": "GET",
    f"{SESSION}/files/stat": "GET",
    f"{SESSION}/files/mkdir": "POST",
    f"{SESSION}/files/move": "POST",
    f"{SESSION}/files/archive": "GET PUT",
    f"{SESSION}/files/text": "GET PUT",
    f"{SESSION}/files/image": "GET",
    f"{SESSION}/files/history": "GET",
    f"{SESSION}/history": "GET",
    f"{SESSION}/history/<uuid:command_id>": "GET",
    f"{SESSION}/history/<uuid:command_id>/output": "GET",
    f"{SESSION}/recordings": "GET",
    f"{SESSION}/recordings/screen": "GET",
    f"{SESSION}/recordings/events": "GET",
    f"{SESSION}/recordings/asciicast": "GET",
    f"{SESSION}/network": "GET",
    f"{SESSION}/network/rules": "GET",
    f"{SESSION}/network/log": "GET",
    f"{SESSION}/access-requests": "GET POST",
    "access-requests/<uuid:id>": "GET",
    f"{SESSION}/snapshots": "GET POST",
    f"{SESSION}/changes": "GET",
    f"{SESSION}/diff": "GET",
    f"{SESSION}/export": "GET",
    f"{SESSION}/comparison": "GET",
    f"{SESSION}/comparison/folded": "GET",
    f"{SESSION}/comparison/file": "GET",
    f"{SESSION}/comparison/image": "GET",
    f"{SESSION}/comparison/commands": "GET",
    f"{SESSION}/comparison/patch": "GET",
    f"{SESSION}/rewind": "GET POST",
    f"{SESSION}/restore": "GET POST",
    f"{SESSION}/bisections": "GET POST",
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


class ClosedToSessionKey(Forbidden):
    code = "session_key"

    def __init__(self) -> None:
        super().__init__("This API key is limited to working in one session, and can't make this call.")


def is_open(method: str, route: str) -> bool:
    return ("GET" if method == "HEAD" else method) in OPEN_ROUTES.get(route, "").split()


def refuse_closed_route(request: HttpRequest) -> None:
    if not is_open(request.method or "", route_of(request)):
        raise ClosedToSessionKey
