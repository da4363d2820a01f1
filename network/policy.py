"""What a session may reach today."""

from uuid import UUID

from django.conf import settings
from django.db.models import Q, QuerySet

from credentials import for_gateway
from network.authority import authority
from network.limits import POLICY_SECONDS
from network.models import NetworkRule, NetworkSettings
from sandboxes.fleet import offers
from sandboxes.models import Session
from space_runtime.egress import Place, Policy, Rule
from space_runtime.egress.hosts import WEB_PORTS
from tenants.prepared import prepared


@prepared
def _settings(tenant_id: UUID) -> QuerySet[NetworkSettings]:
    return NetworkSettings.objects.filter(tenant_id=tenant_id)


def settings_of(tenant_id: UUID) -> NetworkSettings:
    return _settings.first(tenant_id) or NetworkSettings.objects.get_or_create(tenant_id=tenant_id)[0]


def page_of(session_id: UUID, part: str = "") -> str:
    return f"{settings.SPACE_PUBLIC_URL}/app/sessions/{session_id}/network{part}"


def registry_hosts(tenant_id: UUID) -> list[str]:
    """As the nodes named them in their hellos."""
    named = offers.usable_by(tenant_id).values_list("registries", flat=True)
    return sorted({host for hosts in named for host in hosts})


@prepared
def _rules_of(session_id: UUID, tenant_id: UUID) -> QuerySet[NetworkRule]:
    own_or_shared = Q(session_id=session_id) | Q(tenant_id=tenant_id, session=None)
    return NetworkRule.objects.filter(own_or_shared).order_by("created_at")


def _rules_in_force(session: Session, switches: NetworkSettings) -> tuple[Rule, ...]:
    rows = _rules_of(session.pk, session.tenant_id)
    if session.own_rules_only:
        rows = [row for row in rows if row.session_id == session.pk]
    if switches.admins_only:
        rows = [row for row in rows if row.by_admin]
    return tuple(dict.fromkeys(row.rule for row in rows))


def policy_for(session: Session) -> Policy:
    switches = settings_of(session.tenant_id)
    certificate, key = authority(session.tenant, switches)
    granted = for_gateway.bindings(session)
    return Policy(
        rules=_rules_in_force(session, switches),
        credentials=tuple(granted.bindings),
        registries=switches.registries and not session.own_rules_only,
        public_internet=switches.public_internet and not session.own_rules_only,
        env=granted.env,
        ca_certificate=certificate,
        ca_key=key,
        help_url=page_of(session.pk),
        valid_for=bounded(granted.valid_for),
    )


def bounded(valid_for: float | None) -> float:
    return POLICY_SECONDS if valid_for is None else max(0, min(valid_for, POLICY_SECONDS))


class Reach:
    """Says whether a plain rule for a place would add anything to what a session has."""

    def __init__(self, session: Session) -> None:
        switches = settings_of(session.tenant_id)
        self._public_internet = switches.public_internet and not session.own_rules_only
        self._rules = [rule for rule in _rules_in_force(session, switches) if not rule.methods + rule.paths]

    def includes(self, place: Place, *, tcp: bool = False) -> bool:
        return all(self._includes(place.host, port, tcp=tcp or port not in WEB_PORTS) for port in place.ports)

    def _includes(self, host: str, port: int, *, tcp: bool) -> bool:
        if tcp:
            return any(rule.allows_tcp(host, port) for rule in self._rules)
        return self._public_internet or any(rule.place.covers(host, port) for rule in self._rules)
