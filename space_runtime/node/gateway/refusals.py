"""Why a request went nowhere, in the forms that clients show to people."""

import json

from space_runtime.egress import Place, Policy
from space_runtime.egress.hosts import WEB_PORTS

Headers = list[tuple[bytes, bytes]]


class Refusal(Exception):
    """The sandbox and the log see the message, so it never quotes an upstream or a library."""

    def __init__(self, reason: str, message: str, status: int = 403, advice: str = "") -> None:
        super().__init__(message)
        self.reason, self.message, self.status, self.advice = reason, message, status, advice

    @property
    def outcome(self) -> str:
        return "refused" if self.status < 500 else "failed"

    @property
    def text(self) -> str:
        return f"Space Portal gateway: {self.message} {self.advice}".strip()

    @property
    def phrase(self) -> bytes:
        """For the status line, which is all that pip and apt show."""
        return "".join(each if " " <= each <= "~" else "?" for each in self.text[:900]).encode()

    def reply(self, *, as_json: bool = False) -> tuple[Headers, bytes]:
        """git shows a plain text. npm shows the `error` of a JSON object."""
        kind, text = b"text/plain; charset=utf-8", f"{self.status} {self.text}"
        if as_json:
            kind, text = b"application/json", json.dumps({"error": self.text, "reason": self.reason})
        body = text.encode(errors="replace") + b"\n"
        headers = [(b"Content-Type", kind), (b"Content-Length", b"%d" % len(body))]
        return [*headers, (b"X-Space-Refusal", self.reason.encode()), (b"Connection", b"close")], body

    def as_bytes(self) -> bytes:
        headers, body = self.reply()
        lines = [b"HTTP/1.1 %d %s" % (self.status, self.phrase), *map(b": ".join, headers), b"", body]
        return b"\r\n".join(lines)


def shown(host: str, port: int) -> str:
    """As it would be typed in a rule."""
    return str(Place(host, None if port in WEB_PORTS else port))


def not_allowed(policy: Policy, message: str) -> Refusal:
    where = f"at {policy.help_url}" if policy.help_url else "on the session's Network page"
    return Refusal("not_allowed", message, advice=f"An admin can allow it {where}")


def bad_request(message: str, status: int = 400) -> Refusal:
    return Refusal("bad_request", message, status)


def upstream_failed(message: str, status: int = 502) -> Refusal:
    return Refusal("upstream", message, status)


def unmaskable(why: str) -> Refusal:
    return Refusal(
        "unmaskable", f"The reply was withheld, since it can't be searched for secrets: {why}.", 502
    )
