"""Which part of the store a session's data is in. History is read from there with no node."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from uuid import UUID

from django.conf import settings

from sandboxes.failures import explain_code
from sandboxes.models import Session
from sandboxes.text import sentence
from space_runtime.store import Files, PathError, Store, StoreError, Vault, open_store
from tenants import keys
from tenants.errors import SpaceError
from tenants.models import Tenant


@cache
def _store_at(location: Path) -> Store:
    return open_store(location)


def _store() -> Store:
    return _store_at(settings.SPACE_STORE_DIR)


def _one_off_name(session_id: UUID) -> str:
    return f"session-{session_id}"


def _tenant_identity(tenant: Tenant) -> tuple[str, bytes]:
    return f"tenant-{tenant.pk}", keys.data_key(tenant)


def identity(session: Session) -> tuple[str, bytes]:
    """The name and key of its vault."""
    if session.wrapped_key is not None:
        return _one_off_name(session.pk), keys.unwrap(session.tenant, session.wrapped_key)
    return _tenant_identity(session.tenant)


def tenant_vault(tenant: Tenant) -> Vault:
    return _store().vault(*_tenant_identity(tenant))


def session_vault(session: Session) -> Vault:
    return _store().vault(*identity(session))


def destroy_one_off(session_id: UUID) -> None:
    _store().destroy_vault(_one_off_name(session_id))


def files(session: Session, tree: str | None) -> Files:
    """A stored layer of the session over its template. Use the result under `reading`."""
    with reading():
        return Files(session_vault(session), tree, _store().public_vault(), session.template_address)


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
