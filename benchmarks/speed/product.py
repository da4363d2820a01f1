"""A real `space up`, used through its public API alone."""

import time
from pathlib import Path
from typing import Any

import httpx
from websockets.sync.client import ClientConnection, connect

from benchmarks.speed import footprint
from tests.support.portal import Portal

_PATIENCE_SECONDS = 1800
_QUIET_SHARE, _QUIET_SECONDS, _LONGEST_WAIT_SECONDS = 0.3, 0.15, 5


class Session:
    def __init__(self, api: httpx.Client, described: dict[str, Any]) -> None:
        self.api, self.id, self.warm = api, described["id"], described["started_warm"]
        self.path = f"/sessions/{self.id}"

    @classmethod
    def create(cls, api: httpx.Client, **fields: Any) -> "Session":
        return cls(api, _answer(api.post("/sessions", json=fields)))

    def get(self, route: str = "", **query: Any) -> Any:
        return _answer(self.api.get(self.path + route, params=query))

    def post(self, route: str, **fields: Any) -> Any:
        return _answer(self.api.post(self.path + route, json=fields, timeout=_PATIENCE_SECONDS))

    def run(self, command: str, **fields: Any) -> str:
        reply = self.post("/commands", command=command, **fields)
        assert reply["exit_code"] == 0, reply
        return str(reply["stdout"])

    def answer(self) -> None:
        assert self.run("echo $((6 * 7))") == "42\n"

    def cell(self, code: str) -> str | None:
        reply = self.post("/code", code=code)
        assert reply["error"] is None, reply
        return reply["value"]

    def snapshot(self, *, memory: bool = True) -> dict[str, Any]:
        made: dict[str, Any] = self.post("/snapshots", memory=memory)
        assert made["has_memory"] == memory, made
        return made

    def unpack(self, archive: Path, into: str) -> None:
        with archive.open("rb") as file:
            route = f"{self.path}/files/archive?path={into}"
            self.api.put(route, content=file, timeout=_PATIENCE_SECONDS).raise_for_status()

    def terminal(self) -> ClientConnection:
        """Its shell has answered once."""
        url = self.api.base_url.copy_with(scheme="ws", path=f"/ws{self.path}/terminal")
        key = {"Authorization": self.api.headers["Authorization"]}
        socket = connect(str(url), additional_headers=key, proxy=None, compression=None).__enter__()
        socket.send(b"echo $((6 * 7))-up\n")
        shown = b""
        while b"42-up" not in shown:
            if isinstance(frame := socket.recv(120), bytes):
                shown += frame
        return socket

    def delete(self) -> None:
        self.api.delete(self.path, timeout=_PATIENCE_SECONDS).raise_for_status()


def _answer(reply: httpx.Response) -> Any:
    assert reply.is_success, f"{reply.request.url.path}: {reply.status_code} {reply.text}"
    return reply.json()


class Product:
    """With its default settings, apart from the size of the warm pool."""

    def __init__(self, pool: int) -> None:
        self.portal = Portal(env={"SPACE_WARM_POOL": str(pool), "SPACE_BACKENDS": "gvisor"})
        try:
            self.api: httpx.Client = self.portal.start().api
        except BaseException:
            self.close()
            raise

    def create(self, **fields: Any) -> Session:
        return Session.create(self.api, **fields)

    def processes(self) -> list[int]:
        """The portal, the node and all that belongs to sandboxes."""
        return footprint.with_descendants([self.portal.pid, *self.portal.leftovers()])

    def wait_until_quiet(self) -> None:
        """For what follows a reply: filling the pool, storing, removing."""
        deadline = time.monotonic() + _LONGEST_WAIT_SECONDS
        while time.monotonic() < deadline:
            known = self.processes()
            before = footprint.cpu_seconds(known)
            time.sleep(_QUIET_SECONDS)
            if abs(footprint.cpu_seconds(known) - before) < _QUIET_SHARE * _QUIET_SECONDS:
                return

    def delete_sessions(self) -> None:
        self.portal.forget_sessions()

    def close(self) -> None:
        self.portal.close()
