"""Whether a tenant's keys may be used now. This process holds them only as long as its provider says yes.

A lease runs from the start of the last call that the provider granted. The keys serve for its first part,
and for the rest only to save running work. A refusal goes to that part at once.
"""

import asyncio
import logging
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from dataclasses import dataclass, replace
from datetime import datetime
from uuid import UUID

from django.conf import settings
from django.db import connection, connections, transaction
from django.db.models import Q, QuerySet
from django.utils import timezone

from tenants import audit
from tenants.coordination import hints, scope, turns
from tenants.encryption.providers import Provider, ProviderError, Refused, SignedOut, provider_of
from tenants.encryption.sealing import KEY_BYTES, KeyUnavailable, Pair
from tenants.models import KeyState, OwnKey, Tenant
from tenants.prepared import prepared

log = logging.getLogger(__name__)

HINT = "keys"

# As shares of the lease.
_RENEW_AFTER = 1 / 6
_USABLE_FOR = 0.6


@dataclass
class Lease:
    keys: Pair | None = None
    began: float = 0
    confirmed_at: datetime | None = None
    asked: float = 0
    state: str = KeyState.AVAILABLE
    problem: str = ""
    signed_out: bool = False

    @property
    def seconds_left(self) -> float:
        return max(self.began + float(settings.SPACE_KEY_LEASE_SECONDS) - _now(), 0) if self.keys else 0

    @property
    def serves(self) -> bool:
        for_saving = (1 - _USABLE_FOR) * float(settings.SPACE_KEY_LEASE_SECONDS)
        return self.state != KeyState.REVOKED and self.seconds_left > for_saving


_leases: dict[UUID, Lease] = {}
# A row that was read before a revocation, or before its end, doesn't know of it.
_revoked_at: dict[UUID, datetime] = {}
_taken_back: dict[UUID, datetime] = {}
_noting = threading.Lock()
_seen_states: dict[UUID, str] = {}
_destroyed: set[UUID] = set()
_turns: dict[UUID, threading.RLock] = {}
_saving = ContextVar("saving", default=False)


def _now() -> float:
    """Goes on while the machine is suspended."""
    return time.clock_gettime(getattr(time, "CLOCK_BOOTTIME", time.CLOCK_MONOTONIC))


def turn(tenant_id: UUID) -> threading.RLock:
    """For whoever calls the tenant's provider."""
    return _turns.setdefault(tenant_id, threading.RLock())


@contextmanager
def changing(tenant_id: UUID) -> Iterator[None]:
    """For whoever changes the wrapping of the tenant's keys."""
    with turns.alone(f"key {tenant_id}"), turn(tenant_id):
        yield
    hints.give(HINT)


@contextmanager
def saving() -> Iterator[None]:
    """Inside, a key that has been withdrawn still serves until its lease ends."""
    token = _saving.set(True)
    try:
        yield
    finally:
        _saving.reset(token)


def lease_of(tenant: Tenant) -> Lease | None:
    """None under the installation's key. Calls the provider only if this process has never done so."""
    if tenant.has_own_key and tenant.pk not in _leases:
        if _on_a_loop() or connection.in_atomic_block:
            return Lease(
                state=KeyState.UNREACHABLE, problem="It has not been asked since the server started."
            )
        with turn(tenant.pk):
            if tenant.pk not in _leases:
                renew(tenant.pk)
    return _leases.get(tenant.pk)


def is_known(tenant: Tenant) -> bool:
    """Whether the answer to `refusal` needs no call."""
    return not tenant.has_own_key or tenant.pk in _leases


def _on_a_loop() -> bool:
    with suppress(RuntimeError):
        return bool(asyncio.get_running_loop())
    return False


def revoked_at(tenant: Tenant) -> datetime | None:
    as_read = tenant.key_revoked_at
    if as_read and (taken_back := _taken_back.get(tenant.pk)) and as_read <= taken_back:
        as_read = None
    return _revoked_at.get(tenant.pk, as_read)


def seconds_left(tenant: Tenant) -> float | None:
    """Until nothing of the tenant may run or lie in the open. None if no such time is set."""
    ends = [lease.seconds_left] if (lease := lease_of(tenant)) else []
    if at := revoked_at(tenant):
        ends.append(max(settings.SPACE_KEY_LEASE_SECONDS - (timezone.now() - at).total_seconds(), 0))
    return min(ends, default=None)


def refusal(tenant: Tenant) -> KeyUnavailable | None:
    """Why the keys may not be used here and now."""
    error = withdrawal(tenant)
    spared = error and error.code != "key_destroyed" and _saving.get() and seconds_left(tenant)
    return None if spared else error


def withdrawal(tenant: Tenant) -> KeyUnavailable | None:
    """Why they may be used for nothing but saving, if at all."""
    if tenant.deleted_at or tenant.pk in _destroyed:
        return KeyUnavailable(
            "The tenant has been deleted, and its key with it.", code="key_destroyed", status=409
        )
    if revoked_at(tenant):
        return _revoked("An owner has revoked this tenant's encryption key")
    lease = lease_of(tenant)
    if lease is None or lease.serves:
        return None
    if lease.state == KeyState.REVOKED:
        return _revoked("This tenant's encryption key has been revoked at its provider")
    message = (
        "The provider of this tenant's encryption key can't be reached, so its sessions are paused and its "
        "data can't be read. All comes back when the provider answers."
    )
    return KeyUnavailable(message, code="key_unreachable", retry_after=10)


def forfeits_unsaved_work(tenant: Tenant) -> bool:
    """Only a deliberate revocation does. Silence doesn't, nor do credentials that ran out."""
    if tenant.deleted_at or tenant.pk in _destroyed or revoked_at(tenant):
        return True
    lease = lease_of(tenant)
    return lease is not None and lease.state == KeyState.REVOKED and not lease.signed_out


def _revoked(what: str) -> KeyUnavailable:
    message = f"{what}, so no session runs and its data can't be read. All comes back with the key."
    return KeyUnavailable(message, code="key_revoked", status=409)


def fetch(tenant: Tenant, provider: Provider, ciphertext: str) -> Lease:
    """Asks the provider, and proves its answer against the tenant's row."""
    if connection.in_atomic_block:
        raise RuntimeError(
            "Waiting for a key's provider inside a transaction would block every other writer."
        )
    began, at = _now(), timezone.now()
    outer = provider.decrypt(ciphertext)
    with suppress(KeyUnavailable):
        if len(outer) == KEY_BYTES:
            return Lease(Pair.of(tenant, [outer]), began, at, asked=began)
    raise Refused(f"{provider.label} answered with a key that is not this tenant's.")


def renew(tenant_id: UUID) -> None:
    with turn(tenant_id):
        own = OwnKey.objects.select_related("tenant").filter(tenant_id=tenant_id).first()
        if own is None:
            return hold(tenant_id, None)
        before = _leases.get(tenant_id) or Lease(state=own.state, problem=own.problem, signed_out=True)
        lease = replace(before, asked=_now())
        _seen_states[tenant_id] = own.state
        try:
            if not revoked_at(own.tenant):
                lease = fetch(own.tenant, provider_of(own), own.ciphertext)
        except Refused as error:
            lease = replace(
                lease, state=KeyState.REVOKED, problem=str(error), signed_out=isinstance(error, SignedOut)
            )
        except (ProviderError, KeyUnavailable) as error:
            # Silence doesn't take back a refusal.
            if before.state != KeyState.REVOKED:
                lease = replace(lease, state=KeyState.UNREACHABLE, problem=str(error))
        hold(tenant_id, lease)
        # Processes may get different answers, and must not undo each other's word again and again.
        if own.state != lease.state != before.state:
            with scope.within(tenant_id):
                _record(own, lease)


@transaction.atomic
def _record(own: OwnKey, lease: Lease) -> None:
    if (
        OwnKey.objects.filter(pk=own.pk)
        .exclude(state=lease.state)
        .update(state=lease.state, problem=lease.problem)
    ):
        happened = {"available": "returned", "unreachable": "became_unreachable", "revoked": "refused"}
        with audit.acting_as(audit.Actor()):
            action = f"encryption_key.{happened[lease.state]}"
            audit.record(own.tenant, action, provider=own.provider, problem=lease.problem)


def hold(tenant_id: UUID, lease: Lease | None) -> None:
    if lease is None or tenant_id in _destroyed:
        _leases.pop(tenant_id, None)
    else:
        _leases[tenant_id] = lease


def note_revocation(tenant_id: UUID, at: datetime, *, taken_back: bool = False) -> None:
    with _noting:
        if taken_back:
            _taken_back[tenant_id] = at
            _revoked_at.pop(tenant_id, None)
        else:
            _revoked_at[tenant_id] = at
    hints.give(HINT)


@prepared
def _ended() -> QuerySet[Tenant, tuple[UUID, datetime | None, datetime | None]]:
    ended = Tenant.objects.filter(Q(key_revoked_at__isnull=False) | Q(deleted_at__isnull=False))
    return ended.values_list("pk", "key_revoked_at", "deleted_at")


@prepared
def _states() -> QuerySet[OwnKey, tuple[UUID, str]]:
    return OwnKey.objects.values_list("tenant_id", "state")


def catch_up() -> None:
    """With what other processes have revoked, restored and deleted."""
    with _noting:
        rows = _ended()
        revoked = {pk: at for pk, at, _ in rows if at}
        for pk in _revoked_at.keys() - revoked.keys():
            _taken_back[pk] = _revoked_at.pop(pk)
        _revoked_at.update(revoked)
    for pk, _, deleted_at in rows:
        if deleted_at:
            note_destruction(pk)


def note_destruction(tenant_id: UUID) -> None:
    _destroyed.add(tenant_id)
    _leases.pop(tenant_id, None)


def renew_due() -> None:
    """Returns at once. Each call has a thread of its own, so a slow provider delays no other tenant."""
    for lease in [*_leases.values()]:
        if not lease.seconds_left:
            lease.keys = None
    catch_up()
    states = dict(_states())
    for tenant_id in states.keys() | [*_leases]:
        held = _leases.get(tenant_id)
        # Another process has left that provider, or has just had another answer from it.
        outdated = _seen_states.get(tenant_id) != states.get(tenant_id)
        rest = 1 if outdated else _RENEW_AFTER * settings.SPACE_KEY_LEASE_SECONDS
        if held is None or _now() - held.asked >= rest:
            threading.Thread(target=_renew_unless_busy, args=[tenant_id], name="key", daemon=True).start()


def renew_once(tenant_id: UUID) -> None:
    """Those who ask while a call is under way wait for at most one more."""
    asked = _now()
    with turn(tenant_id):
        if (lease := _leases.get(tenant_id)) is None or lease.asked < asked:
            renew(tenant_id)


def _renew_unless_busy(tenant_id: UUID) -> None:
    if turn(tenant_id).acquire(blocking=False):
        try:
            renew(tenant_id)
        except Exception:
            log.exception("The key of tenant %s could not be checked.", tenant_id)
        finally:
            turn(tenant_id).release()
            connections.close_all()
