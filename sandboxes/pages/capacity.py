"""What the connected nodes can run, and a session's limits, in words for people."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any
from uuid import UUID

from sandboxes import links
from sandboxes.fleet import placement
from sandboxes.limits import LIMITS

_LABELS = {
    "memory_mb": ("Memory", "MB", "A program that takes more is ended."),
    "cpus": ("CPUs", "", "Programs that want more run slower."),
    "processes": ("Processes", "", "No more can start until some end."),
    "disk_mb": ("Disk", "MB", "Writes fail once it is full."),
    "run_seconds": ("Time limit", "s", "It is paused after running this long."),
}


@dataclass(frozen=True)
class Limit:
    name: str
    label: str
    unit: str
    effect: str
    value: float | None
    enforcement: str


def describe_limits(values: Mapping[str, float | None], enforcement: Mapping[str, str]) -> list[Limit]:
    return [Limit(name, *_LABELS[name], values.get(name), enforcement.get(name, "")) for name in LIMITS]


@dataclass(frozen=True)
class Capacity:
    connected: bool
    # Best first, as their nodes describe them.
    backends: list[dict[str, Any]]
    problems: list[dict[str, str]]

    @property
    def unenforced(self) -> list[str]:
        """On the backend that a new session gets."""
        enforcement = self.backends[0]["enforcement"] if self.backends else {}
        return [name for name, how in enforcement.items() if how == "unenforced"]

    @property
    def obstacle(self) -> str:
        if not self.connected:
            return "No node is connected."
        return "" if self.backends else "No sandbox can run on this machine."


def capacity(tenant_id: UUID) -> Capacity:
    nodes = list(placement.usable_by(tenant_id).filter(pk__in=links.linked_nodes()))
    offers = {offer["name"]: offer for node in nodes if node.template_address for offer in node.backends}
    problems = [problem for node in nodes for problem in node.problems]
    best_first = sorted(offers.values(), key=lambda offer: not offer["memory_snapshots"])
    return Capacity(bool(nodes), best_first, problems)
