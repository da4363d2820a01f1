"""The pods that this process has made or taken over. Any other of the node's is an orphan."""

import asyncio
import logging

from space_runtime.node.backends.kubernetes.api import Api, ClusterError, Object
from space_runtime.node.backends.kubernetes.pod import Pod

log = logging.getLogger(__name__)


class Pods:
    def __init__(self, api: Api, start_seconds: int) -> None:
        self.held: dict[str, Pod] = {}
        self._api, self._start_seconds = api, start_seconds

    async def start(self, spec: Object) -> Pod:
        """Return once it runs. A failure leaves no pod."""
        name = spec["metadata"]["name"]
        self.held[name] = pod = Pod(self._api, name)
        try:
            await self._api.create(spec)
            pod.follow()
            await pod.until_running(self._start_seconds)
        except BaseException:
            await asyncio.shield(self.remove(name))
            raise
        return pod

    def take_over(self, name: str) -> Pod:
        self.held[name] = pod = Pod(self._api, name)
        pod.follow()
        return pod

    async def remove(self, name: str) -> None:
        """The kubelet ends it within seconds. With no link and no network, it can do nothing meanwhile."""
        if pod := self.held.pop(name, None):
            pod.end()
        try:
            await self._api.delete("Pod", name)
        except ClusterError as error:
            log.warning("Pod %s could not be deleted now, and will be later. %s", name, error)
