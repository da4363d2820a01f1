"""An unprivileged pod for each sandbox, whose container's own root is the session's."""

import os
from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Self

from space_runtime.host.identity import Identity
from space_runtime.node.backends.base import Backend, BackendError, Image, Plan, Sandbox, Stdio
from space_runtime.node.backends.kubernetes.settings import PREFIX, Settings
from space_runtime.node.limits import Limits
from space_runtime.setup.kit import Kit

if TYPE_CHECKING:
    from space_runtime.node.backends.kubernetes.cluster import Cluster
    from space_runtime.node.backends.kubernetes.pod import Pod


class Kubernetes(Backend):
    name = "kubernetes"
    isolation = "An unprivileged pod with no network, isolated as the cluster's runtime isolates containers."
    # The node can't tell what a RuntimeClass stands for.
    level = "container"
    fix = "See docs/kubernetes.md for what the cluster and the registry must offer."
    sees_layer = False
    is_local = False
    losses = (
        "Snapshots hold files only: a rewind, a fork or an eviction restarts all processes.",
        "If the cluster evicts the pod, changes since the last snapshot are lost.",
    )

    @classmethod
    def is_on_by_default(cls, environ: Mapping[str, str]) -> bool:
        return bool(environ.get(f"{PREFIX}NAMESPACE"))

    @classmethod
    def candidates(cls, kit: Kit, identity: Identity) -> list[Self]:
        return [cls(Path(), identity)]

    @property
    def variant(self) -> str:
        names = ("NAMESPACE", "IMAGE_REPOSITORY", "RUNTIME_CLASS")
        return " ".join(os.environ.get(PREFIX + name, "") for name in names)

    @property
    def _cluster(self) -> "Cluster":
        return _connect(self.identity.mode)

    async def prepare(self, plan: Plan, node: str) -> None:
        await self._cluster.prepare(plan, node)

    async def tend(self, held: Callable[[], set[str] | None]) -> None:
        await self._cluster.tend(held)

    async def leave(self) -> None:
        with suppress(BackendError):
            await self._cluster.leave()

    def enforcement(self, of_host: dict[str, str]) -> dict[str, str]:
        return of_host | {"memory": "enforced", "cpu": "enforced", "processes": "watched", "disk": "watched"}

    def host_tasks(self, limits: Limits) -> int:
        return 2 * limits.guest_processes

    async def start(self, sandbox: Sandbox, plan: Plan, stdio: Stdio, image: Image | None) -> int:
        await self._cluster.start(sandbox, plan)
        return 0

    async def settle(self, sandbox: Sandbox) -> None:
        self._cluster.take_over(sandbox)

    def is_alive(self, sandbox: Sandbox) -> bool:
        return bool((pod := self._pod(sandbox)) and not pod.gone.is_set())

    async def until_gone(self, sandbox: Sandbox) -> None:
        if pod := self._pod(sandbox):
            await pod.gone.wait()

    def why_gone(self, sandbox: Sandbox) -> str | None:
        return pod.why_gone if (pod := self._pod(sandbox)) else None

    async def kill(self, sandbox: Sandbox) -> None:
        await self.destroy(sandbox)

    async def destroy(self, sandbox: Sandbox) -> None:
        """If the cluster is out of reach, or no longer set up here, the pod is left as an orphan."""
        with suppress(BackendError):
            await self._cluster.remove(sandbox)

    async def thaw(self, sandbox: Sandbox) -> None:
        await self._cluster.reach(sandbox)

    def park(self, sandbox: Sandbox) -> None:
        """Stopped processes cost nothing as it is."""

    def memory_bytes(self, sandbox: Sandbox) -> int:
        return 0

    def _pod(self, sandbox: Sandbox) -> "Pod | None":
        with suppress(BackendError):
            return self._cluster.pods.held.get(sandbox.id)
        return None


@cache
def _connect(ids: str) -> "Cluster":
    """One for the process: a session that is taken over gets a backend object of its own."""
    from space_runtime.node.backends.kubernetes.cluster import Cluster

    return Cluster(Settings.read(os.environ), ids)
