"""Which part of the store a session's data is in. History is read from there with no node."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cache, partial
from pathlib import Path
from typing import TYPE_CHECKING, cast
from uuid import UUID

from django.conf import settings
from django.db.models import QuerySet

from sandboxes.failures import explain_code
from sandboxes.models import Session
from sandboxes.text import sentence
from space_runtime.store import Files, PathError, Store, StoreError, Vault, open_store
from space_runtime.store.locations import Location
from space_runtime.store.records import vault_folder
from space_runtime.store.vaults import PUBLIC_NAME
from space_runtime.wire import Message
from tenants import keys
from tenants.coordination import turns
from tenants.errors import SpaceError
from tenants.models import Tenant

if TYPE_CHECKING:
    from space_runtime.store.bucket import BucketBlobs

_LOCK_SECONDS = 7 * 24 * 3600
# The last shares of a key's lease: in which a node saves by itself, and in which it removes what is left.
_NODE_SAVES = 0.25
_NODE_CLEARS = 0.05


def open_at(location: Location) -> Store:
    """With nothing cached."""
    if isinstance(location, Path):
        return open_store(location)
    from space_runtime.store.bucket import BucketBlobs  # Loading botocore would slow a start without one.

    return Store(BucketBlobs(location, lambda folder: turns.alone(f"store {folder}", _LOCK_SECONDS)))


_store_at = cache(open_at)


def store() -> Store:
    return _store_at(settings.SPACE_STORE)


def store_is_up() -> bool:
    with suppress(StoreError):
        store().blobs.get(f"{vault_folder(PUBLIC_NAME)}/header")
        return True
    return False


def bucket() -> "BucketBlobs | None":
    return None if isinstance(settings.SPACE_STORE, Path) else cast("BucketBlobs", store().blobs)


def sessions_in(vault: str) -> QuerySet[Session]:
    kind, _, owner = vault.partition("-")
    if kind == "session":
        return Session.objects.filter(pk=owner, one_off=True)
    return Session.objects.filter(tenant=UUID(owner), one_off=False)


def _guard(tenant: Tenant) -> None:
    keys.require(tenant)
    turns.require_unbroken()  # The collector's lock may be one.


def _one_off_name(session_id: UUID) -> str:
    return f"session-{session_id}"


def _tenant_name(tenant_id: UUID) -> str:
    return f"tenant-{tenant_id}"


def _tenant_identity(tenant: Tenant) -> tuple[str, bytes]:
    return _tenant_name(tenant.pk), keys.data_key(tenant)


def identity(session: Session) -> tuple[str, bytes]:
    """The name and key of its vault."""
    if session.wrapped_key is not None:
        return _one_off_name(session.pk), keys.unwrap(session.tenant, session.wrapped_key)
    return _tenant_identity(session.tenant)


def tenant_vault(tenant: Tenant) -> Vault:
    return store().vault(*_tenant_identity(tenant), guard=partial(_guard, tenant))


def public_vault() -> Vault:
    return store().public_vault()


def session_vault(session: Session) -> Vault:
    return store().vault(*identity(session), guard=partial(_guard, session.tenant))


def for_node(session: Session) -> Message:
    """Its vault, as orders name it."""
    name, key = identity(session)
    return {"name": name, "key": key.hex(), "lease": lease_terms(session.tenant)}


def lease_terms(tenant: Tenant) -> Message | None:
    """Counted from when the node hears them, so the two clocks need not agree."""
    if (left := keys.seconds_left(tenant)) is None:
        return None
    lease = settings.SPACE_KEY_LEASE_SECONDS
    return {
        "save_in": max(left - _NODE_SAVES * lease, 0),
        "ends_in": max(left - _NODE_CLEARS * lease, 0),
        "revoked": keys.forfeits_unsaved_work(tenant),
    }


def forget(tenant_id: UUID) -> None:
    store().forget(_tenant_name(tenant_id))


def destroy_tenant_vault(tenant_id: UUID) -> None:
    store().destroy_vault(_tenant_name(tenant_id))


def destroy_one_off(session_id: UUID) -> None:
    store().destroy_vault(_one_off_name(session_id))


def files(session: Session, tree: str | None) -> Files:
    """A stored layer of the session over its template. Use the result under `reading`."""
    with reading():
        return Files(session_vault(session), tree, public_vault(), session.template_address)


@contextmanager
def reading() -> Iterator[None]:
    """Turns the store's failures into errors for the caller."""
    try:
        yield
    except PathError as error:
        raise explain_code(error.code, str(error)) from None
    except StoreError as error:
        message = sentence(f"The stored data can't be read. {error}")
        raise SpaceError(message, code="store_error", status=503) from None
