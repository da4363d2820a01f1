"""The API server, within one namespace. Objects are dictionaries, and every failure is a ClusterError."""

import asyncio
import os
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager
from typing import Any

import httpx2
import yaml
from httpx2.websockets import AsyncWebSocketSession, HTTPXWSException, WebSocketUpgradeError
from lightkube import ApiError, AsyncClient, ConfigError, KubeConfig
from lightkube.config.client_adapter import ConnectionParams
from lightkube.resources.coordination_v1 import Lease
from lightkube.resources.core_v1 import Pod
from lightkube.resources.networking_v1 import NetworkPolicy
from wsproto.utilities import ProtocolError

from space_runtime.node.backends.base import BackendError

Object = dict[str, Any]

_KINDS: dict[str, Any] = {kind.__name__: kind for kind in (Lease, NetworkPolicy, Pod)}
_TIMEOUT = httpx2.Timeout(15)
_RUN_SECONDS = 60
_MAX_OUTPUT = 4096
_STDIN, _STDOUT, _STATUS = b"\0", b"\1", b"\3"


class ClusterError(BackendError):
    def __init__(self, message: str, status: int = 0) -> None:
        super().__init__(message)
        self.status = status


class Exec:
    """The standard input and output of a program in a container."""

    def __init__(self, socket: AsyncWebSocketSession) -> None:
        self._socket = socket

    async def send(self, data: bytes) -> None:
        await self._socket.send_bytes(_STDIN + data)

    async def receive(self) -> bytes:
        """Nothing, once the program has ended."""
        while (message := await self._socket.receive_bytes())[:1] != _STATUS:
            if message[:1] == _STDOUT and message[1:]:
                return message[1:]
        return b""


class Api:
    def __init__(self, namespace: str) -> None:
        self._namespace = namespace
        try:
            # The library would prefer a pod's own account to a file that the operator named.
            named = os.environ.get("KUBECONFIG")
            config = (KubeConfig.from_file(named) if named else KubeConfig.from_service_account()).get()
            if not config:
                raise ConfigError("It has no current context.")
            params = ConnectionParams(timeout=_TIMEOUT).httpx_params(config)
        except ConfigError as error:
            raise ClusterError(
                f"KUBECONFIG or a pod's service account must give credentials. {error}"
            ) from None
        except (AssertionError, AttributeError, LookupError, OSError, TypeError, ValueError, yaml.YAMLError):
            # Their messages quote the file, and so its secrets.
            raise ClusterError("The file that KUBECONFIG names, or one that it names, is unusable.") from None
        # Each pod holds two connections.
        limits = httpx2.Limits(max_connections=None, max_keepalive_connections=8)
        transport: Any = httpx2.AsyncHTTPTransport(verify=params["verify"], limits=limits)
        self._client = AsyncClient(
            config, namespace, _TIMEOUT, field_manager="space-portal", transport=transport
        )
        # The library's own exec takes all input before it gives any output.
        self._sockets = httpx2.AsyncClient(**params | {"transport": transport})

    async def create(self, each: Object) -> None:
        with _explained():
            await self._client.create(_KINDS[each["kind"]].from_dict(each))

    async def apply(self, each: Object) -> None:
        with _explained():
            await self._client.apply(_KINDS[each["kind"]].from_dict(each), force=True)

    async def delete(self, kind: str, name: str) -> None:
        """Safe to repeat."""
        try:
            with _explained():
                await self._client.delete(_KINDS[kind], name)
        except ClusterError as error:
            if error.status != 404:
                raise

    async def find(self, kind: str, labels: dict[str, Any]) -> list[Object]:
        with _explained():
            return [each.to_dict() async for each in self._client.list(_KINDS[kind], labels=labels)]

    async def follow_pod(self, name: str) -> AsyncIterator[Object]:
        """The pod as it is, and after each change. Ends once there is no such pod."""
        with _explained():
            listing = self._client.list(Pod, fields={"metadata.name": name})
            if not (found := [pod async for pod in listing]):
                return
            yield found[0].to_dict()
            since = listing.resourceVersion
            async for event, pod in self._client.watch(
                Pod, fields={"metadata.name": name}, resource_version=since
            ):
                yield pod.to_dict()
                if event == "DELETED":
                    return

    @asynccontextmanager
    async def exec(self, pod: str, container: str, command: list[str], *, stdin: bool) -> AsyncIterator[Exec]:
        path = f"api/v1/namespaces/{self._namespace}/pods/{pod}/exec"
        params: Any = {"container": container, "command": command, "stdin": stdin, "stdout": True}
        protocols = ["v5.channel.k8s.io", "v4.channel.k8s.io"]
        with _explained():
            async with self._sockets.websocket(path, params=params, subprotocols=protocols) as socket:
                yield Exec(socket)

    async def run(self, pod: str, container: str, command: list[str]) -> str:
        """The start of what it prints."""
        output = b""
        with _explained():
            async with (
                asyncio.timeout(_RUN_SECONDS),
                self.exec(pod, container, command, stdin=False) as program,
            ):
                while len(output) < _MAX_OUTPUT and (more := await program.receive()):
                    output += more
        return output.decode(errors="replace")


@contextmanager
def _explained() -> Iterator[None]:
    try:
        yield
    except Exception as caught:
        error = caught
        while isinstance(error, ExceptionGroup):
            error = error.exceptions[0]
        if isinstance(error, ApiError):
            raise ClusterError(
                f"The cluster refused: {error.status.message}", error.status.code or 0
            ) from None
        if isinstance(error, WebSocketUpgradeError | httpx2.HTTPStatusError):
            status = error.response.status_code
            raise ClusterError(
                f"The cluster refused a watch or an exec, with status {status}.", status
            ) from None
        if isinstance(error, ConfigError):
            raise ClusterError(f"The cluster's credentials are unusable. {error}") from None
        if isinstance(error, httpx2.HTTPError | HTTPXWSException | ProtocolError | OSError):
            cause = str(error) or type(error).__name__
            raise ClusterError(f"The cluster's API server is out of reach ({cause}).") from None
        raise error from None
