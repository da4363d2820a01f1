"""Last use, and the audit entries that tell of uses. A flood of requests makes one entry in each period."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from datetime import timedelta
from typing import Any

from django.db import transaction
from django.utils import timezone

from credentials.actions.grants import take_turn
from credentials.limits import MAX_HOSTS, USES_FOLD
from credentials.models import Connection, Credential, Grant, Tally
from sandboxes.models import Session
from tenants import audit
from tenants.coordination import scope

# A sandbox can provoke a 401 whenever it likes, which must not become a flood at the provider.
_DOUBT_AFTER = timedelta(minutes=1)


def note_uses(session: Session, exchanges: Iterable[Mapping[str, Any]]) -> None:
    """Takes Exchanges as in docs/protocol.md, each of them once."""
    by_credential = defaultdict(list)
    for exchange in exchanges:
        if exchange.get("credential"):
            by_credential[str(exchange["credential"])].append(exchange)
    if not by_credential:
        return
    with transaction.atomic():
        take_turn(session.tenant_id)
        # Not by its grants: the log of a last request may come after the revocation.
        known = Credential.objects.filter(tenant_id=session.tenant_id, pk__in=list(by_credential))
        for credential in known:
            _note(session, credential, by_credential[str(credential.pk)])


def _note(session: Session, credential: Credential, uses: list[Mapping[str, Any]]) -> None:
    now = timezone.now()
    status = next((use["status"] for use in reversed(uses) if use.get("status")), credential.last_status)
    Credential.objects.filter(pk=credential.pk).update(last_used_at=now, last_status=status)
    Grant.objects.filter(session=session, credential=credential).update(last_used_at=now)
    if any(use.get("status") == 401 for use in uses):
        doubted = Connection.objects.filter(credential=credential, renewable=True, problem=None)
        doubted.filter(obtained_at__lt=now - _DOUBT_AFTER).update(renew_at=now)
    names = {"session_name": session.name, "credential_name": credential.name}
    tally, first = Tally.objects.get_or_create(
        tenant_id=session.tenant_id, session_id=session.pk, credential_id=credential.pk, defaults=names
    )
    tally.requests += len(uses)
    tally.hosts = sorted({*tally.hosts, *(use["host"] for use in uses)})[:MAX_HOSTS]
    if first:
        _tell(tally)
    tally.save()


def _tell(tally: Tally) -> None:
    credential = Credential(pk=tally.credential_id, name=tally.credential_name)
    details = {"requests": tally.requests, "hosts": tally.hosts, "since": tally.since.isoformat()}
    with audit.acting_as(audit.Actor("sandbox", str(tally.session_id), tally.session_name)):
        audit.record(tally.tenant_id, "credential.used", credential, session=tally.session_id, **details)
    tally.requests, tally.hosts, tally.since = 0, [], timezone.now()


def tell_of_folded_uses() -> None:
    due = Tally.objects.filter(since__lte=timezone.now() - USES_FOLD)
    for tally_id, tenant_id in list(due.values_list("pk", "tenant_id")):
        with scope.within(tenant_id), transaction.atomic():
            take_turn(tenant_id)
            for tally in due.filter(pk=tally_id):
                if tally.requests:
                    _tell(tally)
                    tally.save()
                else:
                    tally.delete()
