"""One line of the network log: an Exchange of docs/protocol.md."""

import time
import uuid
from collections.abc import Callable

from space_runtime.node.gateway import limits
from space_runtime.node.gateway.refusals import Refusal
from space_runtime.node.gateway.requests import Origin, Request
from space_runtime.wire import Message


class Record:
    def __init__(self, log: Callable[[Message], None], protocol: str, host: str, port: int | None) -> None:
        self._log, self._started = log, time.monotonic()
        self._told_open = self._finished = False
        self.sent = self.received = 0
        self.fields: Message = {
            **dict.fromkeys(("method", "path", "reason", "message", "status", "credential")),
            "id": str(uuid.uuid4()),
            "at": time.time(),
            "outcome": "allowed",
            "protocol": protocol,
            "host": host,
            "port": port,
        }

    def describe(self, request: Request) -> None:
        """As the sandbox sent it, before anything was added."""
        path = request.path.partition("#")[0][: limits.MAX_LOGGED_PATH]
        protocol = "websocket" if request.websocket else scheme_of(request.origin)
        self.fields.update(protocol=protocol, method=request.method[:20], path=path)

    def fail(self, refusal: Refusal) -> None:
        """The first cause stands."""
        if self.fields["reason"] is None:
            self.fields.update(outcome=refusal.outcome, reason=refusal.reason, message=refusal.message)

    def tell_if_long(self) -> None:
        if not self._told_open and time.monotonic() - self._started >= limits.RECHECK_SECONDS:
            self._told_open = True
            self._tell(None)

    def finish(self) -> None:
        self._tell(round((time.monotonic() - self._started) * 1000))
        self._finished = True

    def _tell(self, ms: int | None) -> None:
        if not self._finished:
            self._log({**self.fields, "sent": self.sent, "received": self.received, "ms": ms})


def scheme_of(origin: Origin) -> str:
    return "https" if origin.tls else "http"
