"""A node's dealings with its cluster, which all its sessions share."""

import asyncio
import logging
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from space_runtime.node.backends.base import BackendError, Plan, Sandbox
from space_runtime.node.backends.kubernetes import specs
from space_runtime.node.backends.kubernetes.api import Api, ClusterError
from space_runtime.node.backends.kubernetes.images import Images
from space_runtime.node.backends.kubernetes.isolation import Isolation
from space_runtime.node.backends.kubernetes.orphans import Orphans, round_seconds
from space_runtime.node.backends.kubernetes.pod import CannotPull
from space_runtime.node.backends.kubernetes.pods import Pods
from space_runtime.node.backends.kubernetes.settings import Settings
from space_runtime.node.backends.kubernetes.stream import GuestStream

log = logging.getLogger(__name__)

_CONNECT_SECONDS = 30


class Cluster:
    """Taking over and removing pods needs no `prepare`."""

    def __init__(self, settings: Settings, ids: str) -> None:
        self._settings = settings
        self._api = Api(settings.namespace)
        self._images = Images(settings, ids)
        self.pods = Pods(self._api, settings.start_seconds)
        self._streams: dict[str, GuestStream] = {}
        self._node = ""
        self._renewing: asyncio.Task[None] | None = None

    async def prepare(self, plan: Plan, node: str) -> None:
        if not self._node:
            self._node = node
            self._isolation = Isolation(self._api, self.pods, self._settings, node)
            self._orphans = Orphans(self._api, node, self._settings.orphan_seconds)
        # Pods that were taken over need the lease even while the rest of this fails.
        self._renewing = self._renewing or asyncio.create_task(self._keep_renewing())
        try:
            await self._orphans.show_life()
            await self._isolation.prove(await self._images.tools(plan))
            await self._images.root(plan)
        except BaseException:
            self._images.forget()
            raise

    async def tend(self, held: Callable[[], set[str] | None]) -> None:
        def may_be_held(name: str) -> bool:
            return (ids := held()) is None or name in ids or name in self.pods.held

        complained = False
        while True:
            try:
                await self._orphans.collect(may_be_held)
                await self._isolation.ensure_policy()
                complained = False
            except ClusterError as error:
                if not complained:
                    log.warning("Orphaned pods can't be collected now. %s", error)
                complained = True
            await asyncio.sleep(round_seconds(self._settings.orphan_seconds))

    async def leave(self) -> None:
        """Sandboxes stay for the next node, and so does the lease that protects them."""
        if self._node:
            await self._isolation.dismiss()
            if self._renewing and not self.pods.held:
                self._renewing.cancel()
                self._renewing = None
                with suppress(ClusterError):
                    await self._api.delete("Lease", specs.lease_name(self._node))

    async def start(self, sandbox: Sandbox, plan: Plan) -> None:
        """The guest gets no order, and so runs no user's code, until this has returned."""
        try:
            await self._start(sandbox, plan)
        except CannotPull:
            self._images.forget()
            raise

    def take_over(self, sandbox: Sandbox) -> None:
        if sandbox.id not in self._streams:
            self._streams[sandbox.id] = GuestStream(
                self._api, self.pods.take_over(sandbox.id), Path(sandbox.folder)
            )

    async def reach(self, sandbox: Sandbox) -> None:
        if not (stream := self._streams.get(sandbox.id)):
            raise BackendError("The session's pod is gone.")
        await stream.until_connected(_CONNECT_SECONDS)

    async def remove(self, sandbox: Sandbox) -> None:
        self._streams.pop(sandbox.id, None)
        await self.pods.remove(sandbox.id)

    async def _keep_renewing(self) -> None:
        while True:
            await asyncio.sleep(round_seconds(self._settings.orphan_seconds))
            with suppress(ClusterError):
                await self._orphans.show_life()

    async def _start(self, sandbox: Sandbox, plan: Plan) -> None:
        tools, root = await self._images.tools(plan), await self._images.root(plan)
        spec = specs.sandbox_pod(self._settings, self._node, sandbox.id, tools, root, plan.limits)
        pod = await self.pods.start(spec)
        self._streams[sandbox.id] = GuestStream(self._api, pod, Path(sandbox.folder))
        await self._isolation.check(pod, tools)
        await self.reach(sandbox)
