"""Joins a sandbox's named pipes on the node to its guest, over one exec after another."""

import asyncio
import logging
import os
from pathlib import Path

from space_runtime.node.backends.kubernetes.api import Api, ClusterError
from space_runtime.node.backends.kubernetes.pod import Pod
from space_runtime.node.backends.kubernetes.specs import HELPER
from space_runtime.setup.guest_tree import GUEST_COMMAND
from space_runtime.wire import ProtocolError
from space_runtime.wire.tether import Tether

log = logging.getLogger(__name__)

_PAUSES = (0.1, 0.2, 0.5, 1, 2)
_LONGEST_PAUSE = 5


class GuestStream:
    """Lasts until the pod is gone. The pipes then end, as those of a local sandbox do."""

    def __init__(self, api: Api, pod: Pod, folder: Path) -> None:
        self._api, self._pod = api, pod
        self._connected = asyncio.Event()
        self._trouble = ""
        self._pipes = [os.open(folder / name, os.O_RDWR) for name in ("stdin", "stdout")]
        self._tether = Tether(self._pipes[0], self._pipes[1])
        self._running = asyncio.create_task(self._run())

    async def until_connected(self, seconds: float) -> None:
        try:
            await asyncio.wait_for(self._connected.wait(), seconds)
        except TimeoutError:
            raise ClusterError(f"The session's pod can't be reached. {self._trouble}".strip()) from None

    async def _run(self) -> None:
        carrying = asyncio.create_task(self._keep_connected())
        try:
            await self._pod.gone.wait()
        finally:
            carrying.cancel()
            self._tether.close()
            for pipe in self._pipes:
                os.close(pipe)

    async def _keep_connected(self) -> None:
        # Tells the pod that these connections continue one another.
        command, pauses = [*GUEST_COMMAND, "pod_attach", os.urandom(8).hex()], iter(_PAUSES)
        while True:
            try:
                await self._carry(command)
            except ProtocolError as error:
                return self._pod.end(f"The link to the session's pod broke. {error}")
            except Exception as error:
                self._trouble = str(error)
                if not isinstance(error, ClusterError):
                    log.exception("The stream to pod %s failed.", self._pod.name)
            if self._connected.is_set():
                pauses = iter(_PAUSES)
            self._connected.clear()
            await asyncio.sleep(next(pauses, _LONGEST_PAUSE))

    async def _carry(self, command: list[str]) -> None:
        async def receive() -> bytes:
            # The other end speaks first on each connection.
            if data := await link.receive():
                self._connected.set()
            return data

        async with self._api.exec(self._pod.name, HELPER, command, stdin=True) as link:
            await self._tether.carry(receive, link.send)
