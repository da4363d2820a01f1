import uuid
from typing import ClassVar

from django.conf import settings
from django.contrib.auth.base_user import AbstractBaseUser, BaseUserManager
from django.db import models
from django.db.models.functions import Lower

from tenants.errors import Forbidden
from tenants.rights import RIGHTS_OF, Right, Role

MAX_NAME_LENGTH = 100
RETENTION_DAYS = 7
MAX_RETENTION_DAYS = 365


def normal_email(email: str) -> str:
    return email.strip().lower()


class UserManager(BaseUserManager["User"]):
    def get_by_natural_key(self, username: str | None) -> "User":
        return self.get(email=normal_email(username or ""))


class User(AbstractBaseUser):
    """A person. A new tenant's owner has no email or password until they follow their link."""

    id = models.UUIDField(primary_key=True, default=uuid.uuid4, editable=False)
    email = models.EmailField(unique=True, null=True, blank=True)
    is_active = models.BooleanField(default=True)
    created_at = models.DateTimeField(auto_now_add=True)

    objects: ClassVar[UserManager] = UserManager()

    USERNAME_FIELD = "email"

    class Meta:
        constraints = [models.UniqueConstraint(Lower("email"), name="one_user_per_email")]

    def __str__(self) -> str:
        return self.email or "Owner"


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


class Member(models.Model):
    """A user in one tenant. Every request acts as exactly one of these."""

    id = models.UUIDField(primary_key=True, default=uuid.uuid4, editable=False)
    tenant = models.ForeignKey(Tenant, on_delete=models.CASCADE, related_name="members")
    user = models.ForeignKey(User, on_delete=models.CASCADE, related_name="memberships")
    role = models.CharField(max_length=16, choices=Role.choices)
    created_at = models.DateTimeField(auto_now_add=True)

    class Meta:
        constraints = [models.UniqueConstraint(fields=["tenant", "user"], name="one_membership_per_tenant")]

    def __str__(self) -> str:
        return str(self.user)

    def may(self, right: Right) -> bool:
        return right in RIGHTS_OF[self.role]

    def require(self, right: Right) -> None:
        if not self.may(right):
            raise Forbidden(f"Your role, {self.role}, lacks the right to {right.label}.")


class ApiKey(models.Model):
    """Acts as its member, with the role that the member has today. Only a hash of the key is kept."""

    id = models.UUIDField(primary_key=True, default=uuid.uuid4, editable=False)
    member = models.ForeignKey(Member, on_delete=models.CASCADE, related_name="api_keys")
    name = models.CharField(max_length=MAX_NAME_LENGTH)
    prefix = models.CharField(max_length=16)
    digest = models.CharField(max_length=64, unique=True)
    created_at = models.DateTimeField(auto_now_add=True)
    last_used_at = models.DateTimeField(null=True)
    revoked_at = models.DateTimeField(null=True)

    def __str__(self) -> str:
        return self.name


class PasswordLink(models.Model):
    """A user's one live link for setting a password."""

    user = models.OneToOneField(User, on_delete=models.CASCADE, primary_key=True)
    digest = models.CharField(max_length=64, unique=True)
    expires_at = models.DateTimeField()


class SignInAttempt(models.Model):
    """A recent attempt that hasn't succeeded. The email is hashed, since people mistype passwords into it."""

    email_digest = models.CharField(max_length=64, db_index=True)
    address = models.CharField(max_length=64, db_index=True)
    at = models.DateTimeField(auto_now_add=True, db_index=True)
