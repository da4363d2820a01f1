"""The Network tab of a session: its log, and what it may reach."""

from dataclasses import dataclass

from credentials.access import visible_credentials
from credentials.pages.grants import session_grants
from network.access import log_of, rules_of, visible_requests
from network.api.serializers import LogQuery
from network.models import LogEntry, Outcome, RequestState, Traffic
from network.pages.wording import cannot_allow, cannot_manage
from network.policy import Reach, registry_hosts, settings_of
from sandboxes.models import Session
from sandboxes.pages.frame import Panel, panel
from space_runtime.egress import BadHost, Place
from tenants.access import PageRequest
from tenants.api.serializers import filters
from tenants.pages.replies import newest_first

_MOST_TENANT_RULES = 20
_MOST_DECIDED = 10


@dataclass(frozen=True)
class _Row:
    entry: LogEntry
    credential: str
    # For a refusal that a rule would lift.
    allowable: bool
    allowed_now: bool


@panel("network")
def log(request: PageRequest, session: Session) -> Panel:
    wanted = filters(LogQuery, request)
    entries = newest_first(request, log_of(session, **wanted))
    used = visible_credentials(request.member).filter(pk__in={entry.credential for entry in entries.items})
    names, reach = dict(used.values_list("pk", "name")), Reach(session)
    rows = []
    for entry in entries.items:
        allowable = _lacks_only_a_rule(entry)
        allowed_now = allowable and reach.includes(entry.place, tcp=entry.protocol == "tcp")
        credential = names.get(entry.credential, "a credential") if entry.credential else ""
        rows.append(_Row(entry, credential, allowable, allowed_now))
    return "network/log.html", {
        "wanted": wanted,
        "outcomes": Outcome.choices,
        "entries": entries,
        "log": rows,
        "traffic": Traffic.of(session),
        "cannot_allow": cannot_allow(request.member, session),
    }


def _lacks_only_a_rule(entry: LogEntry) -> bool:
    """The sandbox chose the name, and must not get a wildcard offered as "this host"."""
    try:
        exact = Place.parse(str(entry.place)) == entry.place and not entry.place.is_wildcard
    except BadHost:
        return False
    return exact and entry.outcome == Outcome.REFUSED and entry.reason == "not_allowed"


@panel("network")
def access(request: PageRequest, session: Session) -> Panel:
    member = request.member
    asked, shared = visible_requests(member).filter(session=session), rules_of(member, None)
    return "network/access.html", {
        **session_grants(member, session),
        "showing_access": True,
        "requests": [
            *asked.filter(state=RequestState.PENDING),
            *asked.exclude(state=RequestState.PENDING)[:_MOST_DECIDED],
        ],
        "own_rules": rules_of(member, session),
        "tenant_rules": shared[:_MOST_TENANT_RULES],
        "more_tenant_rules": max(shared.count() - _MOST_TENANT_RULES, 0),
        "switches": settings_of(member.tenant_id),
        "registry_hosts": registry_hosts(session.tenant_id),
        "cannot_allow": cannot_allow(member, session),
        "cannot_manage": cannot_manage(member),
    }
