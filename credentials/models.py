import secrets
import uuid
from typing import Self

from django.db import models
from django.db.models.functions import Lower
from django.utils import timezone

from credentials.limits import MAX_TEXT_LENGTH, MAX_URL_LENGTH
from sandboxes.models import Session
from space_runtime.egress import Place, Rule
from tenants.models import MAX_NAME_LENGTH, Member, Tenant

PLACEHOLDER_PREFIX = "space_placeholder_"
_AWS_PAIR = ("ACCESS_KEY_ID", "SECRET_ACCESS_KEY")


class Kind(models.TextChoices):
    BEARER = "bearer", "Bearer token"
    HEADER = "header", "Header"
    BASIC = "basic", "User name and password"
    QUERY = "query", "Query parameter"
    AWS_SIGV4 = "aws_sigv4", "AWS Signature Version 4"
    OAUTH2 = "oauth2", "OAuth 2"


class Status(models.TextChoices):
    READY = "ready", "Ready"
    NOT_CONNECTED = "not_connected", "Not connected"
    NEEDS_SIGN_IN = "needs_sign_in", "Needs sign-in"
    PROVIDER_FAILING = "provider_failing", "Provider failing"


def new_placeholder() -> str:
    return PLACEHOLDER_PREFIX + secrets.token_hex(12)


class Credential(models.Model):
    """Only `credentials.sealing` reads or makes its sealed columns."""

    id = models.UUIDField(primary_key=True, default=uuid.uuid4, editable=False)
    tenant = models.ForeignKey(Tenant, on_delete=models.CASCADE, related_name="credentials")
    created_at = models.DateTimeField(auto_now_add=True)
    name = models.CharField(max_length=MAX_NAME_LENGTH)
    kind = models.CharField(max_length=16, choices=Kind.choices)
    preset = models.CharField(max_length=32, blank=True)
    admins_only = models.BooleanField(default=False)

    hosts = models.JSONField(default=list)
    methods = models.JSONField(default=list)
    paths = models.JSONField(default=list)
    # What its kind needs that is no secret.
    options = models.JSONField(default=dict)
    test_url = models.CharField(max_length=MAX_URL_LENGTH, blank=True)

    env = models.CharField(max_length=MAX_TEXT_LENGTH)
    # It never changes, since forked and resumed processes have it in their memory.
    placeholder = models.CharField(max_length=64, default=new_placeholder)

    sealed_secret = models.BinaryField()
    rotated_at = models.DateTimeField(null=True)
    # Rises with each change by a person, so that work which began before it is thrown away.
    revision = models.PositiveIntegerField(default=0)

    last_used_at = models.DateTimeField(null=True)
    last_status = models.PositiveSmallIntegerField(null=True)

    class Meta:
        constraints = [models.UniqueConstraint("tenant", Lower("name"), name="one_credential_per_name")]

    def __str__(self) -> str:
        return self.name

    @property
    def rules(self) -> tuple[Rule, ...]:
        limits = tuple(self.methods), tuple(self.paths)
        return tuple(Rule(Place.parse(host), *limits, protocol="web") for host in self.hosts)

    @property
    def variables(self) -> dict[str, str]:
        """What a session that is granted it finds in its environment."""
        found = {self.env: self.placeholder}
        if self.kind == Kind.AWS_SIGV4:
            found |= {self._aws_prefix + name: self.placeholder for name in _AWS_PAIR}
        if name := self.options.get("username_env"):
            found[name] = self.options["username"]
        return found

    @property
    def default_variables(self) -> dict[str, str]:
        """Set only where nothing else sets them."""
        region = self.options.get("region")
        return {self._aws_prefix + name: region for name in ("REGION", "DEFAULT_REGION")} if region else {}

    @property
    def _aws_prefix(self) -> str:
        return next((self.env.removesuffix(end) for end in _AWS_PAIR if self.env.endswith(end)), "AWS_")

    @property
    def signed_in(self) -> "Connection | None":
        return getattr(self, "connection", None) if self.kind == Kind.OAUTH2 else None

    @property
    def status(self) -> Status:
        if self.kind != Kind.OAUTH2:
            return Status.READY
        return self.signed_in.status if self.signed_in else Status.NOT_CONNECTED

    @property
    def problem(self) -> str | None:
        if self.status == Status.READY:
            return None
        if self.signed_in is None:
            return "Nobody has signed in at its provider yet."
        return self.signed_in.problem or "Its token has expired, and the provider gave no way to renew it."


class Connection(models.Model):
    """One sign-in at an OAuth provider. Signing in again makes a new row."""

    id = models.UUIDField(primary_key=True, default=uuid.uuid4, editable=False)
    credential = models.OneToOneField(Credential, on_delete=models.CASCADE, related_name="connection")
    created_at = models.DateTimeField(auto_now_add=True)
    created_by = models.ForeignKey(Member, on_delete=models.SET_NULL, null=True, related_name="+")
    # Null once the provider has refused them.
    sealed_tokens = models.BinaryField(null=True)
    renewable = models.BooleanField(default=False)
    obtained_at = models.DateTimeField(default=timezone.now)
    expires_at = models.DateTimeField(null=True)
    renew_at = models.DateTimeField(null=True)
    # Whoever sets this is the only one to use the refresh token.
    renewing_until = models.DateTimeField(null=True)
    problem = models.TextField(null=True)

    def __str__(self) -> str:
        return str(self.credential)

    @property
    def expired(self) -> bool:
        return self.expires_at is not None and self.expires_at <= timezone.now()

    @property
    def status(self) -> Status:
        if self.sealed_tokens is None or (self.expired and not self.renewable):
            return Status.NEEDS_SIGN_IN
        return Status.PROVIDER_FAILING if self.problem else Status.READY


class Grants(models.QuerySet["Grant"]):
    def live(self) -> Self:
        return self.filter(models.Q(expires_at=None) | models.Q(expires_at__gt=timezone.now()))


class Grant(models.Model):
    """A session's right to use a credential. It is in no snapshot, so no rewind can bring it back."""

    id = models.UUIDField(primary_key=True, default=uuid.uuid4, editable=False)
    session = models.ForeignKey(Session, on_delete=models.CASCADE, related_name="grants")
    credential = models.ForeignKey(Credential, on_delete=models.CASCADE, related_name="grants")
    created_at = models.DateTimeField(auto_now_add=True)
    created_by = models.ForeignKey(Member, on_delete=models.SET_NULL, null=True, related_name="+")
    expires_at = models.DateTimeField(null=True)
    last_used_at = models.DateTimeField(null=True)
    # Nobody sees a bisection's fork to revoke its grant, so that ends with the one it was lent from.
    lent_from = models.ForeignKey("self", on_delete=models.CASCADE, null=True, related_name="loans")

    objects = Grants.as_manager()

    class Meta:
        constraints = [models.UniqueConstraint(fields=["session", "credential"], name="one_grant_per_pair")]

    def __str__(self) -> str:
        return str(self.credential)

    @property
    def expired(self) -> bool:
        return self.expires_at is not None and self.expires_at <= timezone.now()


class Tally(models.Model):
    """Uses that no audit entry tells of yet. It outlasts its session and its credential."""

    tenant = models.ForeignKey(Tenant, on_delete=models.CASCADE, related_name="+")
    session_id = models.UUIDField()
    session_name = models.CharField(max_length=MAX_NAME_LENGTH)
    credential_id = models.UUIDField()
    credential_name = models.CharField(max_length=MAX_NAME_LENGTH)
    since = models.DateTimeField(default=timezone.now, db_index=True)
    requests = models.PositiveBigIntegerField(default=0)
    hosts = models.JSONField(default=list)

    class Meta:
        constraints = [
            models.UniqueConstraint(fields=["session_id", "credential_id"], name="one_tally_per_pair")
        ]

    def __str__(self) -> str:
        return self.credential_name
