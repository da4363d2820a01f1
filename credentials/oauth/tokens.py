"""A live access token. The row is the lock, so one renewal serves every thread of every portal process.

A provider that rotates refresh tokens ends the whole sign-in when it sees one of them twice.
"""

import threading
import time
from datetime import datetime, timedelta
from uuid import UUID

from django.db import transaction
from django.db.models import Q, QuerySet
from django.utils import timezone

from credentials.actions.grants import take_turn
from credentials.limits import MAX_TOKEN_WAITERS
from credentials.models import Connection, Credential, Status
from credentials.oauth import provider
from credentials.sealing import Sealer
from tenants import audit
from tenants.errors import Conflict, Unavailable

# Well over the longest call to a provider. It matters only if the process that renews dies.
LEASE = timedelta(seconds=60)
RETRY = timedelta(seconds=10)
WAIT_SECONDS = 15
_POLL_SECONDS = 0.05

_waiting: dict[UUID, threading.Semaphore] = {}


def access_token(credential: Credential) -> tuple[str, datetime | None]:
    """Also returns when it is due for renewal. Nobody may keep it past that, since renewal may end it."""
    room = _waiting.setdefault(credential.tenant_id, threading.Semaphore(MAX_TOKEN_WAITERS))
    if not room.acquire(blocking=False):
        raise Unavailable(
            "Too many of the tenant's requests are waiting for OAuth providers. Try again shortly."
        )
    try:
        return _live_token(credential)
    finally:
        room.release()


def _live_token(credential: Credential) -> tuple[str, datetime | None]:
    began, patience = timezone.now(), time.monotonic() + WAIT_SECONDS
    sealer = Sealer(credential)
    while True:
        connection = Connection.objects.filter(credential=credential).first()
        if (
            connection is None
            or connection.sealed_tokens is None
            or connection.status == Status.NEEDS_SIGN_IN
        ):
            why = f"The credential “{credential}” needs a sign-in. An admin can press Connect on its page."
            raise Conflict(why, code="needs_sign_in")
        tokens = sealer.open("tokens", connection.sealed_tokens)
        due = (
            connection.renew_at and connection.renew_at <= timezone.now() and connection.obtained_at <= began
        )
        if due and _claim(connection):
            _renew(credential, sealer, connection, tokens["refresh"])
        elif due and not connection.problem and time.monotonic() < patience:
            time.sleep(_POLL_SECONDS)
        elif connection.expired:
            why = connection.problem or "Its provider is slow to answer."
            raise Unavailable(f"The token of “{credential}” can't be renewed just now. {why}")
        else:
            ends = filter(None, (connection.renew_at, connection.expires_at))
            return tokens["access"], min(ends, default=None)


def _unchanged(connection: Connection) -> QuerySet[Connection]:
    return Connection.objects.filter(pk=connection.pk, obtained_at=connection.obtained_at)


def _claim(connection: Connection) -> bool:
    now = timezone.now()
    if connection.renewing_until and connection.renewing_until > now:
        return False
    free = _unchanged(connection).filter(Q(renewing_until=None) | Q(renewing_until__lte=now))
    return bool(free.filter(renew_at__lte=now).update(renewing_until=now + LEASE))


def _renew(credential: Credential, sealer: Sealer, connection: Connection, refresh_token: str) -> None:
    row = _unchanged(connection)
    try:
        row.update(
            **provider.renew(credential, sealer, refresh_token).as_columns(sealer), renewing_until=None
        )
    except provider.SignInEnded as error:
        with transaction.atomic(), audit.acting_as(audit.Actor()):
            take_turn(credential.tenant_id)
            if row.update(sealed_tokens=None, renew_at=None, renewing_until=None, problem=str(error)):
                audit.record(credential.tenant_id, "credential.disconnected", credential, reason="provider")
    except (provider.ProviderFailed, Unavailable) as error:
        row.update(renew_at=timezone.now() + RETRY, renewing_until=None, problem=str(error))
