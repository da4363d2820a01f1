"""The one way in which entries go: with their tenant."""

from uuid import UUID

from tenants.models import AuditEntry


def erase(tenant_id: UUID) -> None:
    """Call it once the tenant's row is gone, in the same transaction. Until then the database refuses."""
    AuditEntry.objects.filter(tenant_id=tenant_id).delete()
