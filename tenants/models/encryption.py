from django.db import models

from tenants.models.tenants import Tenant


class InstallationKey(models.Model):
    """One row. It seals secrets that belong to no tenant, so a new root key rewraps only this."""

    wrapped = models.BinaryField()

    def __str__(self) -> str:
        return "The installation's key"


class KeyState(models.TextChoices):
    AVAILABLE = "available"
    UNREACHABLE = "unreachable"
    REVOKED = "revoked"


class OwnKey(models.Model):
    """A tenant's own key. It encrypts a random key, which wraps the tenant's two.

    So the provider never sees a key that opens anything without this database.
    """

    tenant = models.OneToOneField(Tenant, on_delete=models.CASCADE, primary_key=True, related_name="own_key")
    provider = models.CharField(max_length=16)
    place = models.JSONField()
    sealed_credentials = models.BinaryField()
    ciphertext = models.TextField()
    # What the provider said when that last changed.
    state = models.CharField(max_length=16, choices=KeyState.choices, default=KeyState.AVAILABLE)
    problem = models.TextField(blank=True)

    def __str__(self) -> str:
        return self.provider
