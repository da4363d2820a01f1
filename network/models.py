import re
import uuid

from django.db import models
from django.utils import timezone

from network.limits import MAX_NOTE_LENGTH, MAX_PATH_LENGTH, MAX_REASON_LENGTH
from sandboxes.models import Session, State
from space_runtime import egress
from tenants.models import Member, Tenant
from tenants.outbound import address_rules

MAX_HOST_LENGTH = 255
_SANDBOXES_OWN = re.compile(r"(.*\.)?localhost|127\.[\d.]+|::1|0\.0\.0\.0")


class NetworkSettings(models.Model):
    """A tenant's switches, and the authority under which gateways speak TLS to its sandboxes."""

    tenant = models.OneToOneField(Tenant, on_delete=models.CASCADE, primary_key=True, related_name="network")
    registries = models.BooleanField(default=False)
    public_internet = models.BooleanField(default=False)
    admins_only = models.BooleanField(default=False)
    ca_certificate = models.TextField(default="")
    sealed_ca_key = models.BinaryField(default=b"")

    def __str__(self) -> str:
        return str(self.tenant_id)


class RuleProtocol(models.TextChoices):
    AUTO = "auto"
    WEB = "web"
    TCP = "tcp"


class NetworkRule(models.Model):
    """For one session, or with none for all of the tenant's. No snapshot holds it."""

    id = models.UUIDField(primary_key=True, default=uuid.uuid4, editable=False)
    tenant = models.ForeignKey(Tenant, on_delete=models.CASCADE, related_name="network_rules")
    session = models.ForeignKey(Session, on_delete=models.CASCADE, null=True, related_name="network_rules")
    host = models.CharField(max_length=MAX_HOST_LENGTH)
    port = models.PositiveIntegerField(null=True)
    methods = models.JSONField(default=list)
    paths = models.JSONField(default=list)
    protocol = models.CharField(max_length=8, choices=RuleProtocol.choices, default=RuleProtocol.AUTO)
    note = models.CharField(max_length=MAX_NOTE_LENGTH, blank=True)
    # Only these count while the tenant's `admins_only` is on.
    by_admin = models.BooleanField()
    created_by = models.ForeignKey(Member, on_delete=models.SET_NULL, null=True, related_name="+")
    created_at = models.DateTimeField(default=timezone.now)
    # Nobody sees a bisection's fork to remove its rule, so that ends with the one it was copied from.
    lent_from = models.ForeignKey("self", on_delete=models.CASCADE, null=True, related_name="loans")

    class Meta:
        indexes = [models.Index(fields=["tenant", "session"])]

    def __str__(self) -> str:
        return str(self.place)

    @property
    def place(self) -> egress.Place:
        return egress.Place(self.host, self.port)

    @property
    def rule(self) -> egress.Rule:
        return egress.Rule.from_message(vars(self))

    @property
    def passes_tcp(self) -> bool:
        return self.rule.allows_tcp(self.host, self.port or 0)

    @property
    def warning(self) -> str | None:
        """Why it won't do what its maker expects, as far as that shows without a look-up."""
        if _SANDBOXES_OWN.fullmatch(self.host):
            return (
                f"In a sandbox, {self.host} is the sandbox itself. A server on the node's machine needs "
                "another name, which the operator gives it with SPACE_EGRESS_PRIVATE_HOSTS=NAME=127.0.0.1."
            )
        try:
            if (rules := address_rules()).without_look_up(self.host):
                rules.resolve(self.host, self.port or 443)
        except egress.AddressRefused as refusal:
            return str(refusal)
        return None

    @property
    def in_force(self) -> bool:
        return self.by_admin or not (self.session and self.session.tenant.network.admins_only)


class Outcome(models.TextChoices):
    ALLOWED = "allowed"
    REFUSED = "refused"
    FAILED = "failed"


class LogEntry(models.Model):
    """One exchange through the gateway, or `count` alike that came close together."""

    session = models.ForeignKey(Session, on_delete=models.CASCADE, related_name="network_log", db_index=False)
    created_at = models.DateTimeField()
    second = models.BigIntegerField()  # Of `created_at`, which the timeline divides into stretches.
    last_at = models.DateTimeField()
    count = models.PositiveBigIntegerField(default=1)
    # The node's id for it while it is open, under which its end is told.
    open_as = models.CharField(max_length=64, null=True)

    protocol = models.CharField(max_length=16)
    host = models.CharField(max_length=MAX_HOST_LENGTH)
    port = models.PositiveIntegerField(null=True)
    method = models.CharField(max_length=32, null=True)
    path = models.CharField(max_length=MAX_PATH_LENGTH, null=True)
    outcome = models.CharField(max_length=8, choices=Outcome.choices)
    reason = models.CharField(max_length=32, null=True)
    message = models.TextField(null=True)
    status = models.PositiveSmallIntegerField(null=True)
    credential = models.UUIDField(null=True)
    sent = models.PositiveBigIntegerField(default=0)
    received = models.PositiveBigIntegerField(default=0)
    ms = models.PositiveBigIntegerField(null=True)

    class Meta:
        indexes = [
            models.Index(fields=["session", "created_at"]),
            models.Index(fields=["session", "outcome", "id"]),
            models.Index(
                fields=["session", "open_as"], condition=~models.Q(open_as=None), name="open_exchanges"
            ),
        ]

    def __str__(self) -> str:
        return str(self.place)

    @property
    def is_open(self) -> bool:
        """A sandbox that stopped since may have taken the news of its end with it."""
        session = self.session
        return (
            bool(self.open_as) and session.state == State.RUNNING and session.state_changed_at < self.last_at
        )

    @property
    def place(self) -> egress.Place:
        """As a rule for it would be typed."""
        on_the_web = self.port in egress.hosts.WEB_PORTS and self.protocol != "tcp"
        return egress.Place(self.host, None if on_the_web else self.port or None)


class Traffic(models.Model):
    """All that a session's gateway has carried, whatever the log still holds."""

    session = models.OneToOneField(
        Session, on_delete=models.CASCADE, primary_key=True, related_name="traffic"
    )
    bytes = models.PositiveBigIntegerField(default=0)
    # Exchanges that came faster than the node could report them.
    unlisted = models.PositiveBigIntegerField(default=0)

    def __str__(self) -> str:
        return str(self.session_id)

    @classmethod
    def of(cls, session: Session) -> "Traffic":
        return cls.objects.filter(session=session).first() or cls()


class RequestState(models.TextChoices):
    PENDING = "pending"
    APPROVED = "approved"
    REFUSED = "refused"


class AccessRequest(models.Model):
    """An agent's wish for a host or for a credential. All its text is the agent's."""

    id = models.UUIDField(primary_key=True, default=uuid.uuid4, editable=False)
    session = models.ForeignKey(Session, on_delete=models.CASCADE, related_name="access_requests")
    host = models.CharField(max_length=MAX_HOST_LENGTH + 8, null=True)
    credential = models.CharField(max_length=100, null=True)
    reason = models.CharField(max_length=MAX_REASON_LENGTH, blank=True)
    state = models.CharField(max_length=8, choices=RequestState.choices, default=RequestState.PENDING)
    created_at = models.DateTimeField(default=timezone.now)
    decided_at = models.DateTimeField(null=True)
    decided_by = models.ForeignKey(Member, on_delete=models.SET_NULL, null=True, related_name="+")

    class Meta:
        indexes = [models.Index(fields=["state", "session"])]

    def __str__(self) -> str:
        return self.host or self.credential or ""
