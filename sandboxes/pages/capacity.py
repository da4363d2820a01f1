"""What the connected nodes can run, and a session's limits, in words for people."""

from collections.abc import Mapping
from dataclasses import dataclass

from sandboxes import links
from sandboxes.fleet import offers
from sandboxes.limits import LIMITS
from tenants.models import Tenant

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
    # Best first, whether allowed or not.
    offered: list[offers.Offer]
    problems: list[dict[str, str]]

    @property
    def backends(self) -> list[offers.Offer]:
        return [each for each in self.offered if each.allowed]

    @property
    def runs_any(self) -> bool:
        return any(each.connected for each in self.offered)

    @property
    def unenforced(self) -> list[str]:
        """On the backend that a new session gets."""
        enforcement = self.backends[0].enforcement if self.backends else {}
        lacking = (
            name for name, bounds in LIMITS.items() if enforcement.get(bounds.resource) == "unenforced"
        )
        return [_LABELS[name][0] for name in lacking]

    @property
    def obstacle(self) -> str:
        if not self.connected:
            return "No node is connected."
        if not self.runs_any:
            return "No sandbox can run on this machine."
        return "" if self.backends else "No backend meets the tenant's minimum isolation."


def capacity(tenant: Tenant) -> Capacity:
    said = list(
        offers.usable_by(tenant.pk).filter(pk__in=links.linked_nodes()).values_list("problems", flat=True)
    )
    return Capacity(bool(said), offers.offered_to(tenant), [problem for each in said for problem in each])
