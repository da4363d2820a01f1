"""Proof that the cluster enforces the deny-all policy, since any cluster accepts it.

The node keeps two pods that the policy does not cover: a listener, and a caller that shows that the listener
can be reached. Nothing is ever aimed at any address but those of the node's own listening pods.
"""

import asyncio
import os
import time
from collections.abc import Awaitable, Callable

from space_runtime.node.backends.base import BackendError
from space_runtime.node.backends.kubernetes import specs
from space_runtime.node.backends.kubernetes.api import Api, ClusterError
from space_runtime.node.backends.kubernetes.pod import Pod
from space_runtime.node.backends.kubernetes.pods import Pods
from space_runtime.node.backends.kubernetes.settings import Settings
from space_runtime.setup.guest_tree import GUEST_COMMAND

# Enforcers learn of a new pod late.
_POLICY_SECONDS = 20
# The kernel answers, not a program. The caller has to get through within the same time.
_CONNECT_SECONDS = 0.3
_RETRY_SECONDS = 0.1
# The caller's memory limit bounds how many programs can run in it.
_CALLS_AT_ONCE = 8
_NOT_ENFORCED = "The cluster does not enforce its NetworkPolicy"


class Isolation:
    def __init__(self, api: Api, pods: Pods, settings: Settings, node: str) -> None:
        self._api, self._pods, self._settings, self._node = api, pods, settings, node
        self._witnesses: list[Pod] = []
        self._calling = asyncio.Semaphore(_CALLS_AT_ONCE)
        self._summoning = asyncio.Lock()

    async def ensure_policy(self) -> None:
        try:
            await self._api.create(specs.network_policy())
        except ClusterError as error:
            if error.status != 409:
                raise

    async def _audit_policies(self) -> None:
        """Policies add up, and one that lets a sandbox reach the internet would pass every other check."""
        if not (policies := await self._api.find("NetworkPolicy", {})):
            return await self.ensure_policy()
        ours = specs.network_policy()
        for policy in policies:
            name, spec = policy["metadata"]["name"], policy["spec"]
            altered = name == ours["metadata"]["name"] and spec != ours["spec"]
            if altered or spec.get("ingress") or spec.get("egress"):
                raise BackendError(
                    f"The NetworkPolicy {name} may let traffic through. Remove it from that namespace."
                )

    async def prove(self, tools: str) -> None:
        """In both directions, with a pod that is covered as a sandbox's is."""
        await self.ensure_policy()
        starting = asyncio.create_task(self._start(tools, specs.COVERED))
        try:
            _, caller = await self._summon(tools)
            covered = await starting
            await self.check(covered, tools)

            async def is_closed() -> bool:
                return await self._reaches_all(covered, covered) and not await self._call(caller, covered)

            await _insist(is_closed, f"{_NOT_ENFORCED}: a pod that it covers could be reached from another.")
        finally:
            starting.cancel()
            if isinstance(made := (await asyncio.gather(starting, return_exceptions=True))[0], Pod):
                await self._pods.remove(made.name)

    async def check(self, covered: Pod, tools: str) -> None:
        """Return once that pod can't reach the listener, although the caller still can."""
        await self._summon(tools)
        await self._audit_policies()
        deadline = time.monotonic() + _POLICY_SECONDS
        while True:
            listener, caller = await self._summon(tools)
            complaint = f"{_NOT_ENFORCED}: a pod that it covers reached another."
            try:
                # In this order: a listener that answers afterwards was there all along.
                if not await self._reached(covered, listener):
                    complaint = "Isolation could not be checked: the node's own listener did not answer."
                    if await self._reaches_all(caller, listener):
                        return
            except ClusterError as error:
                complaint = f"Isolation could not be checked. {error}"
            if time.monotonic() > deadline or covered.gone.is_set():
                raise BackendError(complaint)
            await asyncio.sleep(_RETRY_SECONDS)

    async def dismiss(self) -> None:
        witnesses, self._witnesses = self._witnesses, []
        await asyncio.gather(*(self._pods.remove(pod.name) for pod in witnesses))

    async def _summon(self, tools: str) -> list[Pod]:
        """The listener and the caller. They can be evicted like any pod."""
        async with self._summoning:
            if not self._witnesses or any(pod.gone.is_set() for pod in self._witnesses):
                await self.dismiss()
                try:
                    await self._start_witnesses(tools)
                except BaseException:
                    await self.dismiss()
                    raise
            return self._witnesses

    async def _start_witnesses(self, tools: str) -> None:
        async def start() -> None:
            self._witnesses.append(await self._start(tools, specs.UNCOVERED))

        for outcome in await asyncio.gather(start(), start(), return_exceptions=True):
            if outcome:
                raise outcome
        listener, caller = self._witnesses
        await _insist(
            lambda: self._reaches_all(caller, listener),
            "Isolation can't be proved, because pods that the policy does not cover can't reach each other "
            f"either, on port {specs.WITNESS_PORT}. Remove any other policy that covers them.",
        )

    async def _start(self, tools: str, role: str) -> Pod:
        name = f"space-witness-{os.urandom(6).hex()}"
        return await self._pods.start(specs.witness_pod(self._settings, self._node, name, tools, role))

    async def _reaches_all(self, source: Pod, target: Pod) -> bool:
        return await self._call(source, target) == target.addresses

    async def _call(self, source: Pod, target: Pod) -> list[str]:
        async with self._calling:
            return await self._reached(source, target)

    async def _reached(self, source: Pod, target: Pod) -> list[str]:
        """A pod's containers share one network, so its helper speaks for the sandbox."""
        words = ["pod_witness", "reach", str(specs.WITNESS_PORT), str(_CONNECT_SECONDS), *target.addresses]
        answer = (await self._api.run(source.name, specs.HELPER, [*GUEST_COMMAND, *words])).split()
        if answer[:1] != ["reached"]:
            raise ClusterError(f"A program in pod {source.name} gave no answer.")
        return answer[1:]


async def _insist(holds: Callable[[], Awaitable[bool]], complaint: str) -> None:
    deadline = time.monotonic() + _POLICY_SECONDS
    while not await holds():
        if time.monotonic() > deadline:
            raise BackendError(complaint)
        await asyncio.sleep(_RETRY_SECONDS)
