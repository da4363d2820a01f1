"""An agent asks for a host or a credential, and a person decides."""

from collections.abc import Iterable
from functools import cached_property
from typing import Any
from uuid import UUID

from django.db import transaction
from django.db.models import Q
from django.utils import timezone

from credentials import for_gateway
from credentials.access import named, visible_credentials
from credentials.actions.grants import grant
from network import typed
from network.actions import rules
from network.limits import (
    MAX_NOTE_LENGTH,
    MAX_PENDING_REQUESTS,
    MAX_REASON_LENGTH,
    MAX_REQUESTS,
    REFUSAL_STANDS,
)
from network.models import AccessRequest, RequestState
from network.policy import Reach
from sandboxes.failures import deleted_meanwhile
from sandboxes.models import Session
from sandboxes.text import sentence
from space_runtime.egress import Place
from tenants import audit
from tenants.errors import Conflict, Invalid, RateLimited
from tenants.models import MAX_NAME_LENGTH, Member


class _Held:
    """What a session has already."""

    def __init__(self, session: Session) -> None:
        self._session = session

    @cached_property
    def _reach(self) -> Reach:
        return Reach(self._session)

    @cached_property
    def _credentials(self) -> set[str]:
        return {binding.name.casefold() for binding in for_gateway.bindings(self._session).bindings}

    def meets(self, request: AccessRequest) -> bool:
        if request.host:
            return self._reach.includes(Place.parse(request.host))
        return str(request.credential).casefold() in self._credentials


def ask(
    session: Session, *, host: str = "", credential: str = "", reason: str = ""
) -> tuple[AccessRequest, bool]:
    """Also says whether the request is a new one. The reply never tells whether a credential exists."""
    request = _request(session, host.strip(), credential.strip(), reason.strip())
    met = _Held(session).meets(request)
    with transaction.atomic():
        if not Session.objects.select_for_update().filter(pk=session.pk).exists():
            raise deleted_meanwhile()
        if earlier := _standing(request, met=met):
            return earlier, False
        pending = session.access_requests.filter(state=RequestState.PENDING)
        if met:
            request.state, request.decided_at = RequestState.APPROVED, request.created_at
        elif pending.count() >= MAX_PENDING_REQUESTS:
            message = (
                f"This session has {MAX_PENDING_REQUESTS} requests that wait for a person. Wait for those."
            )
            raise RateLimited(message, code="too_many_requests")
        request.save()
        if not met:
            audit.record(session.tenant_id, "access_request.made", request, **_details(request))
        _forget_oldest(session)
    return request, True


def _request(session: Session, host: str, credential: str, reason: str) -> AccessRequest:
    if session.throwaway:
        raise Conflict("Nobody would see a request from a bisection's test.")
    if bool(host) == bool(credential):
        raise Invalid("Ask for either a host or a credential.")
    if len(credential) > MAX_NAME_LENGTH or not credential.isprintable():
        message = f"credential: Give a credential's name, of at most {MAX_NAME_LENGTH} characters."
        raise Invalid(message, field="credential")
    reason = sentence(reason)
    return AccessRequest(
        session=session,
        host=str(typed.one_place(host, "host")) if host else None,
        credential=credential or None,
        reason=reason if len(reason) <= MAX_REASON_LENGTH else f"{reason[: MAX_REASON_LENGTH - 1]}…",
    )


def _standing(request: AccessRequest, *, met: bool) -> AccessRequest | None:
    """The earlier one that answers it. Its reason stays: a person may be reading it."""
    wish = Q(host=request.host) if request.host else Q(credential__iexact=request.credential)
    alike = request.session.access_requests.filter(wish).order_by("-created_at")
    if met:
        return alike.filter(state=RequestState.APPROVED).first()
    just_refused = Q(state=RequestState.REFUSED, decided_at__gt=timezone.now() - REFUSAL_STANDS)
    return alike.filter(Q(state=RequestState.PENDING) | just_refused).first()


def _forget_oldest(session: Session) -> None:
    """Of each kind apart, or asking for what it has would let an agent push out a refusal."""
    for state in (RequestState.APPROVED, RequestState.REFUSED):
        decided = session.access_requests.filter(state=state).order_by("-decided_at")
        session.access_requests.filter(
            pk__in=list(decided.values_list("pk", flat=True)[MAX_REQUESTS:])
        ).delete()


def approve(member: Member, request: AccessRequest, *, scope: str = "session", credential: str = "") -> None:
    """Takes the fields of `ApprovalSerializer`. The agent is told only once its gateway has the change."""
    rules.require_deciding(member)
    _require_pending(request)
    if request.host:
        if credential:
            raise Invalid("credential: This request is for a host.", field="credential")
        note = f"Asked for by {request.session.name}"[:MAX_NOTE_LENGTH]
        rules.add_rules(
            member, request.session if scope == "session" else None, hosts=[request.host], note=note
        )
    else:
        if scope != "session":
            raise Invalid("scope: A credential is granted to one session at a time.", field="scope")
        found = named(visible_credentials(member), credential or str(request.credential)).first()
        if found is None:
            message = "credential: There is none of that name. Create it first, or choose another."
            raise Conflict(message, code="no_such_credential", field="credential")
        grant(member, request.session, found)
        credential = found.name
    # It has been given, so this outweighs a refusal that came meanwhile.
    _decide(member, request, RequestState.APPROVED, scope=scope, granted=credential or None)


def refuse(member: Member, request: AccessRequest) -> None:
    rules.require_deciding(member)
    with transaction.atomic():
        now = AccessRequest.objects.select_for_update().filter(pk=request.pk).first()
        _require_pending(now or request)
        _decide(member, request, RequestState.REFUSED)


def _require_pending(request: AccessRequest) -> None:
    if request.state != RequestState.PENDING:
        raise Conflict(f"This request has been {request.state} already.", code="decided")


@transaction.atomic
def _decide(member: Member, request: AccessRequest, state: RequestState, **details: Any) -> None:
    request.state, request.decided_at, request.decided_by = state, timezone.now(), member
    AccessRequest.objects.filter(pk=request.pk).update(
        state=state, decided_at=request.decided_at, decided_by=member
    )
    audit.record(member.tenant, f"access_request.{state}", request, **_details(request), **details)


def _details(request: AccessRequest) -> dict[str, Any]:
    return {name: getattr(request, name) for name in ("host", "credential", "reason")} | {
        "session": request.session_id
    }


def settle_met(tenant_id: UUID, session_ids: Iterable[UUID] | None, **_: Any) -> None:
    """Receives `policy_changed`. What was given in some other way is no longer waited for."""
    pending = AccessRequest.objects.filter(state=RequestState.PENDING, session__tenant_id=tenant_id)
    wanted = None if session_ids is None else set(map(str, session_ids))
    held: dict[UUID, _Held] = {}
    for request in pending.select_related("session__tenant"):
        if wanted is not None and str(request.session_id) not in wanted:
            continue
        if held.setdefault(request.session_id, _Held(request.session)).meets(request):
            pending.filter(pk=request.pk).update(state=RequestState.APPROVED, decided_at=timezone.now())
