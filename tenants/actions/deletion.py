"""Deleting a tenant: its key at once, and its data afterwards, by `sandboxes.tenant_removal`."""

import logging
from collections.abc import Iterable

from django.db import models, transaction
from django.db.models import ProtectedError, RestrictedError
from django.utils import timezone

from tenants import audit
from tenants.actions.members import forget_users_without_tenant
from tenants.encryption import leases, scrubbing
from tenants.errors import Invalid
from tenants.models import Member, OwnKey, Tenant
from tenants.rights import Right

log = logging.getLogger(__name__)


def delete_tenant(member: Member, confirm: str) -> None:
    """Works while the key is unavailable. When it returns, nothing can open the tenant's data."""
    member.require(Right.OWN)
    tenant = member.tenant
    if confirm.split() != tenant.name.split():
        raise Invalid("confirm: Type the tenant's name to delete it.", field="confirm")
    with leases.changing(tenant.pk):
        with transaction.atomic():
            audit.record(tenant, "tenant.deleted", tenant)
            Tenant.objects.filter(pk=tenant.pk).update(
                wrapped_data_key=b"",
                wrapped_credentials_key=b"",
                has_own_key=False,
                deleted_at=timezone.now(),
            )
            OwnKey.objects.filter(tenant=tenant).delete()
            _delete(Member.objects.filter(tenant=tenant))
            forget_users_without_tenant()
        leases.note_destruction(tenant.pk)
    scrubbing.scrub()
    # Its own audit log is about to go with it.
    log.warning("Tenant %s was deleted by user %s.", tenant.pk, member.user_id)


def erase_rows(tenant: Tenant) -> None:
    with transaction.atomic():
        _delete(Tenant.objects.filter(pk=tenant.pk))
        audit.erase(tenant.pk)
    scrubbing.scrub()


def _delete(rows: Iterable[models.Model]) -> None:
    """Also the rows, of whatever app, that protect these against an ordinary deletion."""
    for row in rows:
        found = type(row)._base_manager.filter(pk=row.pk)
        try:
            found.delete()
        except (ProtectedError, RestrictedError) as error:
            _delete(error.args[1])
            found.delete()
