import uuid
from typing import Any

from django.conf import settings
from django.db import models

from tenants.isolation import Level

MAX_NAME_LENGTH = 100
RETENTION_DAYS = 7
MAX_RETENTION_DAYS = 365
_GUARDED = {
    *("id", "wrapped_data_key", "wrapped_credentials_key"),
    *("has_own_key", "key_wrapped_at", "key_revoked_at", "deleted_at"),
}


class Tenant(models.Model):
    id = models.UUIDField(primary_key=True, default=uuid.uuid4, editable=False)
    name = models.CharField(max_length=MAX_NAME_LENGTH)
    wrapped_data_key = models.BinaryField()
    wrapped_credentials_key = models.BinaryField()
    has_own_key = models.BooleanField(default=False)
    key_wrapped_at = models.DateTimeField(null=True)  # By the last switch or rotation.
    key_revoked_at = models.DateTimeField(null=True)  # In the portal.
    created_at = models.DateTimeField(auto_now_add=True)
    # Its keys and members are gone, and the rest is being removed.
    deleted_at = models.DateTimeField(null=True)

    # What new sessions get in place of the server's defaults: `limits` and `idle_timeout`.
    session_defaults = models.JSONField(default=dict)
    minimum_isolation = models.CharField(max_length=16, choices=Level.choices, default=Level.CONTAINER)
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

    def save(self, **options: Any) -> None:
        """A row that was read before a rewrap must not write the old wrapping back."""
        if not self._state.adding and options.get("update_fields") is None:
            options["update_fields"] = {field.name for field in self._meta.fields} - _GUARDED
        super().save(**options)

    @classmethod
    def lock(cls, pk: uuid.UUID) -> None:
        """Until the caller's transaction ends."""
        list(cls.objects.select_for_update().filter(pk=pk).values_list("pk"))

    @property
    def quota_bytes(self) -> int | None:
        own = self.storage_quota_mb
        return int((settings.SPACE_STORAGE_QUOTA_MB if own is None else own) * 2**20) or None
