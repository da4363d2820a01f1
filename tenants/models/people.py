import uuid
from typing import TYPE_CHECKING, ClassVar

from django.contrib.auth.base_user import AbstractBaseUser, BaseUserManager
from django.db import models
from django.db.models.functions import Lower

from tenants.errors import Forbidden
from tenants.models.tenants import Tenant
from tenants.rights import RIGHTS_OF, Right, Role

if TYPE_CHECKING:
    from tenants.models.api_keys import ApiKey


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
    # Runs the installation. That gives no right inside any tenant.
    is_operator = models.BooleanField(default=False)
    created_at = models.DateTimeField(auto_now_add=True)

    objects: ClassVar[UserManager] = UserManager()

    USERNAME_FIELD = "email"

    class Meta:
        constraints = [models.UniqueConstraint(Lower("email"), name="one_user_per_email")]

    def __str__(self) -> str:
        return self.email or "Owner"


class Member(models.Model):
    """A user in one tenant. Every request acts as exactly one of these."""

    id = models.UUIDField(primary_key=True, default=uuid.uuid4, editable=False)
    tenant = models.ForeignKey(Tenant, on_delete=models.CASCADE, related_name="members")
    user = models.ForeignKey(User, on_delete=models.CASCADE, related_name="memberships")
    role = models.CharField(max_length=16, choices=Role.choices)
    created_at = models.DateTimeField(auto_now_add=True)

    # The key that this request came with, if any. It is no column.
    key: "ApiKey | None" = None
    # Or the browser sign-in that it came with: the cookie's value, and so a secret.
    sign_in_key: str | None = None
    # That sign-in rests on the word of this tenant's identity provider, so it counts for nothing beyond it.
    by_sso_alone: bool = False

    class Meta:
        constraints = [models.UniqueConstraint(fields=["tenant", "user"], name="one_membership_per_tenant")]

    def __str__(self) -> str:
        return str(self.user)

    def may(self, right: Right) -> bool:
        return right in RIGHTS_OF[self.role] and (self.key is None or right in self.key.scopes)

    def require(self, right: Right) -> None:
        if right not in RIGHTS_OF[self.role]:
            raise Forbidden(f"Your role, {self.role}, lacks the right to {right.label}.")
        if not self.may(right):
            message = f"This API key lacks the scope `{right}`, which it needs to {right.label}."
            raise Forbidden(message, code="missing_scope")

    @property
    def only_session(self) -> uuid.UUID | None:
        """The one session that this request's key is limited to, if it is."""
        return self.key.session_id if self.key else None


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
