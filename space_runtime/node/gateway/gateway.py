from space_runtime.node.gateway.owner import Owner
from space_runtime.node.gateway.upstream import Upstream
from space_runtime.wire import Stream


class Gateway:
    def __init__(self, owner: Owner, upstream: Upstream) -> None:
        self._owner = owner

    async def serve(self, stream: Stream, host: str | None = None, port: int | None = None) -> None:
        await stream.send(b"HTTP/1.1 403 Forbidden\r\nContent-Length: 0\r\nConnection: close\r\n\r\n")

    async def allows_name(self, name: str) -> bool:
        return False

    async def refresh(self) -> None:
        pass

    def close(self) -> None:
        pass
