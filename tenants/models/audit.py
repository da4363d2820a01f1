from django.db import models

from tenants.models.tenants import Tenant


class AuditEntry(models.Model):
    """One link of a tenant's chain. Names are copied in, since the entry outlives what it speaks of."""

    tenant = models.ForeignKey(Tenant, on_delete=models.DO_NOTHING, db_constraint=False, related_name="+")
    number = models.PositiveBigIntegerField()
    at = models.DateTimeField()
    actor_kind = models.CharField(max_length=16)
    actor_id = models.CharField(max_length=64)
    actor_name = models.CharField(max_length=254)
    key_id = models.CharField(max_length=64)
    address = models.CharField(max_length=64)
    action = models.CharField(max_length=64)
    target_kind = models.CharField(max_length=64)
    target_id = models.CharField(max_length=64)
    target_name = models.CharField(max_length=254)
    details = models.TextField()  # JSON, kept as the very text that was hashed.
    previous = models.CharField(max_length=64)
    digest = models.CharField(max_length=64)

    class Meta:
        constraints = [models.UniqueConstraint(fields=["tenant", "number"], name="one_entry_per_number")]
        indexes = [
            models.Index(fields=["tenant", "at"]),
            models.Index(fields=["tenant", "action", "number"]),
            models.Index(fields=["tenant", "target_id", "number"]),
            models.Index(fields=["tenant", "actor_id", "number"]),
        ]
