from django.db import models
from django.utils import timezone

from tenants.models.tenants import Tenant


class KeptReply(models.Model):
    """What a call with an `Idempotency-Key` was answered. Without a status, that call has not ended."""

    digest = models.CharField(max_length=64, primary_key=True)  # Of the caller and the key.
    tenant = models.ForeignKey(Tenant, on_delete=models.CASCADE, related_name="+")
    created_at = models.DateTimeField(default=timezone.now, db_index=True)
    # Keyed, since a body may hold a secret.
    fingerprint = models.CharField(max_length=64)
    status = models.PositiveSmallIntegerField(null=True)
    sealed_body = models.BinaryField(null=True)

    def __str__(self) -> str:
        return self.digest
