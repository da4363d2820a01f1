"""What the nodes offer a tenant, and which of it a request gets.

Nodes that are full or away count too, so that neither ever means weaker isolation.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any
from uuid import UUID

from django.db.models import Q, QuerySet

from sandboxes import links
from sandboxes.models import Node, Session, level_of
from tenants.errors import Conflict, Invalid, Unavailable
from tenants.isolation import Level, meets, rank
from tenants.models import Tenant
from tenants.prepared import prepared

BELOW_MINIMUM = "below_minimum_isolation"
NOT_OFFERED = "backend_not_offered"

_USUAL = "gvisor"
_TO_TURN_ON = {
    "gvisor": "`space doctor` on a node says why gvisor doesn't run there.",
    "namespaces": "`space doctor` on a node says why namespaces doesn't run there.",
    "microvm": (
        "An operator turns microvm on by adding it to a node's SPACE_BACKENDS, "
        "with SPACE_MICROVM_EMULATION=1 where there is no KVM."
    ),
    "kubernetes": "docs/kubernetes.md tells an operator how to turn kubernetes on.",
}
_GIVEN_BY = {Level.USER_KERNEL: "gvisor", Level.VM: "microvm"}


@dataclass(frozen=True)
class Route:
    backend: str
    # The least that a node's backend of that name must have.
    level: str


@dataclass(frozen=True)
class Offer:
    """A backend at one level. Nodes may offer one name at several."""

    name: str
    level: str
    isolation: str
    memory_snapshots: bool
    diff_from_outside: bool
    losses: list[str]
    enforcement: dict[str, str]
    # By the tenant's minimum.
    allowed: bool
    # A node that offers it is connected and ready.
    connected: bool

    @property
    def level_label(self) -> str:
        return str(Level(self.level).label)


def usable_by(tenant_id: UUID) -> QuerySet[Node]:
    """Another tenant's private node doesn't exist for this one."""
    return Node.objects.filter(Q(tenant=None) | Q(tenant=tenant_id), revoked_at=None).exclude(greeted_at=None)


@prepared
def _minimum(tenant_id: UUID) -> QuerySet[Tenant, str]:
    return Tenant.objects.filter(pk=tenant_id).values_list("minimum_isolation", flat=True)


@prepared
def _offering(tenant_id: UUID) -> QuerySet[Node, Any]:
    return usable_by(tenant_id).order_by("name").values_list("pk", "template_address", "labels", "backends")


def minimum_of(tenant_id: UUID) -> str:
    """As it is now, and not as it was when the request began."""
    return _minimum.first(tenant_id) or Level.CONTAINER


def offered_to(tenant: Tenant, labels: Mapping[str, str] | None = None) -> list[Offer]:
    """Best first, so the first is the default if it is allowed."""
    linked, wanted = set(links.linked_nodes()), (labels or {}).items()
    found: dict[tuple[str, str], Offer] = {}
    for pk, template, has, backends in _offering(tenant.pk):
        for said in backends if wanted <= has.items() else ():
            offer = _offer(said, tenant, connected=bool(template) and pk in linked)
            if offer.connected or (offer.name, offer.level) not in found:
                found[offer.name, offer.level] = offer
    return sorted(found.values(), key=_preference)


def _offer(said: dict[str, Any], tenant: Tenant, *, connected: bool) -> Offer:
    return Offer(
        name=said["name"],
        level=level_of(said),
        isolation=said.get("isolation", ""),
        memory_snapshots=said["memory_snapshots"],
        diff_from_outside=said.get("diff_from_outside", True),
        losses=said["losses"],
        enforcement=said.get("enforcement", {}),
        allowed=meets(level_of(said), tenant.minimum_isolation),
        connected=connected,
    )


def _preference(offer: Offer) -> tuple[bool, bool, int, bool]:
    return not offer.allowed, offer.name != _USUAL, -rank(offer.level), not offer.memory_snapshots


def route(
    tenant: Tenant,
    *,
    backend: str | None = None,
    minimum_isolation: str | None = None,
    labels: Mapping[str, str] | None = None,
    preferred: str | None = None,
) -> Route:
    """A name alone gets its highest level. `preferred` replaces the default, unless it is weaker."""
    offers = offered_to(tenant, labels)
    if not offers:
        raise _nothing_offered(tenant, labels or {})
    named = [each for each in offers if each.name == backend] if backend else offers
    if not named and backend in _TO_TURN_ON:
        raise _not_offered(f"backend: No node offers {backend}.", backend, offers, "backend")
    if not named:
        raise Invalid(f"backend: There is no such backend. {_choices(offers)}".strip(), field="backend")
    floor = max(tenant.minimum_isolation, minimum_isolation or Level.CONTAINER, key=rank)
    if not (fitting := [each for each in named if meets(each.level, floor)]):
        raise _too_weak(tenant, backend, floor, offers)
    best = fitting[0]
    if backend and minimum_isolation:
        return Route(backend, min((each.level for each in fitting), key=rank))
    best = next((each for each in fitting if each.name == preferred and meets(each.level, best.level)), best)
    return Route(best.name, best.level)


def _nothing_offered(tenant: Tenant, labels: Mapping[str, str]) -> Invalid | Unavailable:
    nodes = list(usable_by(tenant.pk).values_list("labels", "problems"))
    if labels and not any(labels.items() <= has.items() for has, _ in nodes):
        return Invalid("node_labels: No node has all of these labels.", field="node_labels")
    reasons = dict.fromkeys(f"{each['what']} {each['fix']}" for _, said in nodes[:3] for each in said)
    message = " ".join(["No sandbox can run here.", *reasons, "`space doctor` says more."])
    return Unavailable(message, code="no_backend")


def _not_offered(said: str, missing: str, offers: list[Offer], field: str | None) -> Invalid:
    parts = [said, _TO_TURN_ON[missing], _choices(offers)]
    return Invalid(" ".join(filter(None, parts)), code=NOT_OFFERED, field=field)


def _choices(offers: list[Offer]) -> str:
    names = dict.fromkeys(each.name for each in offers if each.allowed)
    return f"Choose from: {', '.join(names)}." if names else ""


def _too_weak(tenant: Tenant, backend: str | None, floor: str, offers: list[Offer]) -> Invalid | Conflict:
    by_tenant = floor == tenant.minimum_isolation
    if backend:
        has = max((each.level for each in offers if each.name == backend), key=rank)
        said = f"backend: {backend} isolates at the level {has}, below"
        if not by_tenant:
            return Invalid(f"{said} the minimum_isolation of this request, {floor}.", field="backend")
        message = f"{said} the tenant's minimum, {floor}. {_choices(offers)}".strip()
        return Conflict(message, code=BELOW_MINIMUM, field="backend")
    missing = _GIVEN_BY[Level(floor)]
    if by_tenant:
        said = f"No node offers a backend at the tenant's minimum level of isolation, {floor}."
        return _not_offered(said, missing, offers, None)
    said = f"minimum_isolation: No node offers a backend at the level {floor} or above."
    return _not_offered(said, missing, [], "minimum_isolation")


def require_allowed(session: Session) -> None:
    if not meets(session.level, minimum := minimum_of(session.tenant_id)):
        raise Conflict(
            f"The session's backend, {session.backend}, isolates at the level {session.level}, below the "
            f"tenant's minimum, {minimum}. Its files are kept. Move it to a backend that is allowed: "
            "on its page, with `space move`, or with POST /sessions/{id}/move.",
            code=BELOW_MINIMUM,
        )
