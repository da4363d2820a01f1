from collections.abc import Iterable
from uuid import UUID

from django.db import transaction

from credentials.models import Credential, Grant
from sandboxes.models import Session
from sandboxes.signals import policy_changed


def announce(tenant_id: UUID, session_ids: Iterable[UUID]) -> None:
    """Once the enclosing transaction has been committed, these sessions' gateways ask again."""
    if ids := list(session_ids):
        transaction.on_commit(lambda: policy_changed.send(Session, tenant_id=tenant_id, session_ids=ids))


def announce_to_holders(credential: Credential) -> None:
    holders = Grant.objects.filter(credential=credential).values_list("session_id", flat=True)
    announce(credential.tenant_id, holders)
