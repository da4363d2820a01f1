"""A request to a preview's origin, and what can be told from its headers."""

import re
from urllib.parse import urlsplit

from django.conf import settings

from ports import origins
from ports.admission import SHARE_PREFIX, TRAFFIC_PREFIX, Carrier, Claim
from ports.origins import Preview
from sandboxes.consumers.asgi import Receive, Scope, Send, header
from tenants.access import bearer_token
from tenants.actions.api_keys import KEY_PREFIX
from tenants.client_address import client_address

ACCESS_HEADER = b"space-authorization"
COOKIE = "space_preview"
SAFE_METHODS = ("GET", "HEAD", "OPTIONS")


def cookie_name() -> str:
    """The prefix stops a sibling from planting one. It needs HTTPS."""
    return f"__Host-{COOKIE}" if origins.is_secure() else COOKIE


class Request:
    def __init__(self, scope: Scope, receive: Receive, send: Send) -> None:
        self.scope, self.receive, self._send = scope, receive, send
        self.method: str = scope["method"]
        self.path: str = scope["path"]
        self.target: bytes = scope["raw_target"]
        self.origin = f"{urlsplit(settings.SPACE_PREVIEW_URL).scheme}://{self.header(b'host').lower()}"
        self.is_websocket = self.header(b"upgrade").lower() == "websocket"
        self.answered = False

    def header(self, name: bytes) -> str:
        return header(self.scope, name)

    async def start_reply(self, status: int, headers: list[tuple[bytes, bytes]]) -> None:
        self.answered = True
        await self._send({"type": "http.response.start", "status": status, "headers": headers})

    async def send_body(self, data: bytes, *, more: bool) -> None:
        await self._send({"type": "http.response.body", "body": data, "more_body": more})

    @property
    def is_navigation(self) -> bool:
        """Whether a browser is loading this as a tab's page."""
        if destination := self.header(b"sec-fetch-dest"):
            return self.method == "GET" and destination == "document"
        return self.method == "GET" and "text/html" in self.header(b"accept")

    @property
    def is_from_elsewhere(self) -> bool:
        """Whether another site's page made it. `SameSite` alone would let in the other previews."""
        if site := self.header(b"sec-fetch-site"):
            return site not in ("same-origin", "none")
        source = self.header(b"origin") or self.header(b"referer")
        return bool(source) and not f"{source}/".startswith(f"{self.origin}/")

    def cookies(self) -> list[str]:
        lines = (value.decode("latin-1") for name, value in self.scope["headers"] if name == b"cookie")
        return [pair for line in lines for each in line.split(";") if (pair := each.strip())]

    def claim(self, preview: Preview) -> Claim | None:
        """`Authorization` counts only with a token of ours. Any other is the sandbox's server's business."""
        usual = bearer_token(self.header(b"authorization"))
        own = bearer_token(self.header(ACCESS_HEADER)) or self.header(b"e2b-traffic-access-token")
        if token := own or (usual if is_ours(usual) else ""):
            return self.claim_of(preview, token, Carrier.HEADER)
        for name, _, value in (pair.partition("=") for pair in self.cookies()):
            if name == cookie_name():
                return self.claim_of(preview, value, Carrier.COOKIE)
        return None

    def claim_of(self, preview: Preview, token: str, carrier: Carrier) -> Claim:
        address = client_address(self.scope["client"][0], self.header(b"x-forwarded-for"))
        return Claim(preview, token, carrier, address)


def is_ours(token: str) -> bool:
    return bool(re.fullmatch(f"({KEY_PREFIX}|{SHARE_PREFIX}|{TRAFFIC_PREFIX})[0-9a-f]{{16,}}", token))
