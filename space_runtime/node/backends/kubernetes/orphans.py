"""Deletes pods that no node will come back for. Nodes show that they live by renewing a Lease."""

import time
from collections.abc import Callable
from datetime import datetime

from space_runtime.node.backends.kubernetes import specs
from space_runtime.node.backends.kubernetes.api import Api, Object

_LONGEST_ROUND_SECONDS = 30
# A live node renews its lease several times in this many of its rounds.
_SILENT_ROUNDS = 4


def round_seconds(orphan_seconds: float) -> float:
    return min(orphan_seconds / _SILENT_ROUNDS, _LONGEST_ROUND_SECONDS)


class Orphans:
    def __init__(self, api: Api, node: str, orphan_seconds: int) -> None:
        self._api, self._node, self._orphan_seconds = api, node, orphan_seconds
        # Each other node's last sign of life, and when we first saw that one.
        self._signs: dict[str, tuple[str, float]] = {}

    async def show_life(self) -> None:
        await self._api.apply(specs.lease(self._node, self._orphan_seconds))

    async def collect(self, may_be_held: Callable[[str], bool]) -> None:
        # A round that fails forgets them: the others may not have reached the cluster either.
        signs, self._signs = self._signs, {}
        pods, leases = await self._api.find("Pod", specs.OURS), await self._api.find("Lease", specs.OURS)
        # A pod whose lease was deleted counts from its own start.
        witnesses = {_node_of(each): each for each in (*sorted(pods, key=_last_sign), *leases)}
        witnesses.pop(self._node, None)
        now, seen = time.monotonic(), {}
        for node, each in witnesses.items():
            sign, since = signs.get(node, ("", now))
            seen[node] = (_last_sign(each), since if sign == _last_sign(each) else now)
        gone = {node for node, each in witnesses.items() if self._is_gone(each, now - seen[node][1])}
        for pod in pods:
            name, node = pod["metadata"]["name"], _node_of(pod)
            is_orphan = node in gone or (node == self._node and not may_be_held(name))
            if is_orphan and "deletionTimestamp" not in pod["metadata"]:
                await self._api.delete("Pod", name)
        for node in gone:
            await self._api.delete("Lease", specs.lease_name(node))
        self._signs = seen

    def _is_gone(self, each: Object, silent_seconds: float) -> bool:
        """Clocks may differ, so we must also have seen the silence ourselves."""
        allowed = each["spec"].get("leaseDurationSeconds", self._orphan_seconds)
        age = time.time() - datetime.fromisoformat(_last_sign(each)).timestamp()
        return bool(age > allowed and silent_seconds > _SILENT_ROUNDS * round_seconds(allowed))


def _node_of(each: Object) -> str:
    return str(each["metadata"]["labels"].get(specs.NODE_LABEL))


def _last_sign(each: Object) -> str:
    return str(each["spec"].get("renewTime") or each["metadata"]["creationTimestamp"])
