"""The `space-ask` command inside a sandbox: asks a person for a host or a credential."""

import argparse
import json
import sys
import time
from http.client import HTTPConnection, HTTPException
from typing import Any
from urllib.parse import quote

from space_runtime.guest import places

_LOOK_SECONDS = 1
_EXIT_CODES = {"approved": 0, "refused": 1, "pending": 3}
_FAILED = 4


class Failed(Exception):
    def __init__(self, message: str, *, passing: bool) -> None:
        super().__init__(message)
        self.passing = passing


def main() -> int:
    options = _parser().parse_args()
    try:
        if options.kind == "status":
            answer = _look(options.name)
        else:
            answer = _call("POST", "/ask", {options.kind: options.name, "reason": " ".join(options.reason)})
        if options.wait and answer["state"] == "pending":
            print(f"Waiting for a person to decide at {answer['url']}", file=sys.stderr)
            answer = _wait(answer, time.monotonic() + options.timeout)
    except Failed as error:
        print(f"space-ask: {error}", file=sys.stderr)
        return _FAILED
    except KeyboardInterrupt:
        return 130
    print(json.dumps(answer) if options.json else _in_words(answer, options.kind))
    return _EXIT_CODES[answer["state"]]


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="space-ask",
        description="Ask a person to allow a host, or to grant a credential, for this session.",
        epilog="Exit status: 0 approved, 1 refused, 3 still pending, 4 could not ask.",
    )
    parser.add_argument("kind", choices=("host", "credential", "status"))
    parser.add_argument("name", help="a host, host:port or URL; a credential's name; or a request's id")
    parser.add_argument("-r", "--reason", action="append", default=[], help="why, for the one who decides")
    parser.add_argument("-w", "--wait", action="store_true", help="wait for the decision")
    parser.add_argument("--timeout", type=float, default=3600, metavar="SECONDS", help="default: 3600")
    parser.add_argument("--json", action="store_true", help="print {id, state, url}")
    return parser


def _wait(answer: dict[str, Any], deadline: float) -> dict[str, Any]:
    while answer["state"] == "pending" and time.monotonic() < deadline:
        time.sleep(_LOOK_SECONDS)
        try:
            answer = _look(answer["id"])
        except Failed as error:
            if not error.passing:
                raise
    return answer


def _look(request: str) -> dict[str, Any]:
    return _call("GET", f"/ask/{quote(request, safe='')}")


def _call(method: str, path: str, body: dict[str, str] | None = None) -> dict[str, Any]:
    connection = HTTPConnection(*places.PROXY, timeout=60)
    try:
        connection.request(method, f"http://space.internal{path}", json.dumps(body) if body else None)
        reply = connection.getresponse()
        answer: dict[str, Any] = json.loads(reply.read())
    except (OSError, HTTPException, ValueError):
        raise Failed("The gateway did not answer. Try again in a moment.", passing=True) from None
    finally:
        connection.close()
    if reply.status != 200:
        raise Failed(answer["error"]["message"], passing=reply.status >= 500)
    return answer


def _in_words(answer: dict[str, Any], kind: str) -> str:
    if answer["state"] == "pending":
        again = f"space-ask status {answer['id']} --wait"
        return f"Pending. A person can decide at {answer['url']}\nTo wait for that: {again}"
    if answer["state"] == "approved" and kind != "host":
        return (
            f"Approved. New commands have the credential's variable. In this shell: . {places.PLACEHOLDERS}"
        )
    return f"{answer['state'].capitalize()}."
