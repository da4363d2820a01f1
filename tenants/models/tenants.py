import uuid

from django.conf import settings
from django.db import models

MAX_NAME_LENGTH = 100
RETENTION_DAYS = 7
MAX_RETENTION_DAYS = 365


class Tenant(models.Model):
    id = models.UUIDField(primary_key=True, default=uuid.uuid4, editable=False)
    name = models.CharField(max_length=MAX_NAME_LENGTH)
    wrapped_data_key = models.BinaryField()
    wrapped_credentials_key = models.BinaryField()
    created_at = models.DateTimeField(auto_now_add=True)

    retention_days = models.PositiveIntegerField(default=RETENTION_DAYS)
    record_terminals = models.BooleanField(default=True)
    recording_since = models.DateTimeField(null=True)  # When that was last switched on.
    # The operator's to set. Null takes the server's default, and 0 is no quota.
    storage_quota_mb = models.PositiveBigIntegerField(null=True)
    stored_bytes = models.PositiveBigIntegerField(default=0)
    storage_warning = models.TextField(null=True)
    thinned_at = models.DateTimeField(null=True)

    def __str__(self) -> str:
        return self.name

    @property
    def quota_bytes(self) -> int | None:
        own = self.storage_quota_mb
        return int((settings.SPACE_STORAGE_QUOTA_MB if own is None else own) * 2**20) or None
