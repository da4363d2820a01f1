import uuid
from typing import TYPE_CHECKING, ClassVar, Self

from django.contrib.auth.base_user import AbstractBaseUser, BaseUserManager
from django.db import models
from django.utils.crypto import salted_hmac

from tenants.errors import Forbidden
from tenants.models.tenants import Tenant
from tenants.rights import RIGHTS_OF, Right, Role

if TYPE_CHECKING:
    from tenants.models.api_keys import ApiKey


def normal_email(email: str) -> str:
    return email.strip().lower()


class User(AbstractBaseUser):
    """An account. A new tenant's owner has no email or password until they follow their link.

    Nobody has proved that the address is theirs, so it is unique only within a tenant. If it were unique
    everywhere, any admin could claim a stranger's address by accepting their own invitation.
    """

    id = models.UUIDField(primary_key=True, default=uuid.uuid4, editable=False)
    email = models.EmailField(null=True, blank=True, db_index=True)
    is_active = models.BooleanField(default=True)
    # Runs the installation. That gives no right inside any tenant.
    is_operator = models.BooleanField(default=False)
    created_at = models.DateTimeField(auto_now_add=True)
    sign_outs = models.PositiveIntegerField(default=0)  # Raising it ends every sign-in.

    objects: ClassVar[BaseUserManager[Self]] = BaseUserManager()

    USERNAME_FIELD = "id"

    def __str__(self) -> str:
        return self.email or "Owner"

    @property
    def has_two_step(self) -> bool:
        return bool(self.authenticator_set.exists())  # type: ignore[attr-defined]

    def get_session_auth_hash(self) -> str:
        return salted_hmac(
            "sign-in hash", f"{self.password} {self.sign_outs}", algorithm="sha256"
        ).hexdigest()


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
    """A recent attempt that counts against a limit. The email is hashed: people mistype passwords into it."""

    kind = models.CharField(max_length=16)
    subject_digest = models.CharField(max_length=64, db_index=True)
    address = models.CharField(max_length=64, db_index=True)
    at = models.DateTimeField(auto_now_add=True, db_index=True)


class Invitation(models.Model):
    """Accepting or revoking one deletes it. Only a hash of its link's token is kept."""

    id = models.UUIDField(primary_key=True, default=uuid.uuid4, editable=False)
    tenant = models.ForeignKey(Tenant, on_delete=models.CASCADE, related_name="invitations")
    invited_by = models.ForeignKey(Member, on_delete=models.CASCADE, related_name="invitations")
    # It ends if the key that made it is revoked.
    key = models.ForeignKey("ApiKey", on_delete=models.CASCADE, null=True, related_name="invitations")
    email = models.EmailField()
    role = models.CharField(max_length=16, choices=Role.choices)
    digest = models.CharField(max_length=64, unique=True)
    created_at = models.DateTimeField(auto_now_add=True)
    expires_at = models.DateTimeField()

    class Meta:
        constraints = [models.UniqueConstraint(fields=["tenant", "email"], name="one_invitation_per_email")]

    def __str__(self) -> str:
        return self.email


class SignInRules(models.Model):
    """What a browser's sign-in must have passed to enter the tenant. Without a row, a password will do."""

    tenant = models.OneToOneField(
        Tenant, on_delete=models.CASCADE, primary_key=True, related_name="sign_in_rules"
    )
    require_mfa = models.BooleanField(default=False)
    require_sso = models.BooleanField(default=False)

    @classmethod
    def of(cls, tenant: Tenant) -> "SignInRules":
        return getattr(tenant, "sign_in_rules", None) or cls(tenant_id=tenant.pk)


class SsoProvider(models.Model):
    """A tenant's OpenID Connect provider. Another issuer is another row."""

    id = models.UUIDField(primary_key=True, default=uuid.uuid4, editable=False)
    tenant = models.OneToOneField(Tenant, on_delete=models.CASCADE, related_name="sso_provider")
    issuer = models.TextField()
    client_id = models.TextField()
    sealed_secret = models.TextField()
    endpoints = models.JSONField()  # From its discovery document, as of the last save.

    class Meta:
        verbose_name = "sso provider"

    def __str__(self) -> str:
        return self.issuer


class SsoIdentity(models.Model):
    """Who a member is at the provider. It hangs on the membership, and so can open no other tenant."""

    id = models.UUIDField(primary_key=True, default=uuid.uuid4, editable=False)
    provider = models.ForeignKey(SsoProvider, on_delete=models.CASCADE, related_name="identities")
    member = models.OneToOneField(Member, on_delete=models.CASCADE, related_name="sso_identity")
    subject = models.CharField(max_length=255)

    class Meta:
        constraints = [models.UniqueConstraint(fields=["provider", "subject"], name="one_member_per_subject")]
