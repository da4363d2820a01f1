import json
import uuid
from datetime import datetime

from django.db import models
from django.db.models import Q
from django.utils import timezone

from credentials.models import Credential
from sandboxes.models import ASLEEP, Session, State, Template
from tenants import keys
from tenants.encryption.sealing import seal, unseal
from tenants.models import MAX_NAME_LENGTH, ApiKey, Tenant

_AT_REST = (State.PAUSED, State.PAUSING)


class AtDeadline(models.TextChoices):
    KILL = "kill"
    PAUSE = "pause"
    PAUSE_FILES = "pause_files"


class Sandbox(models.Model):
    """A session that was made through this API. Its state is the session's."""

    session = models.OneToOneField(Session, on_delete=models.CASCADE, primary_key=True, related_name="+")
    template_id = models.CharField(max_length=MAX_NAME_LENGTH)
    # Null from a pause until the SDK connects again.
    deadline = models.DateTimeField(null=True, db_index=True)
    seconds = models.PositiveIntegerField()
    at_deadline = models.CharField(max_length=16, choices=AtDeadline.choices)
    auto_resume = models.BooleanField()

    def __str__(self) -> str:
        return str(self.session_id)

    @property
    def paused(self) -> bool:
        """To an SDK, one that is only asleep runs on."""
        session = self.session
        return session.state in _AT_REST and (self.deadline is None or session.pause_reason not in ASLEEP)

    @property
    def overdue(self) -> bool:
        return self.deadline is not None and self.deadline <= timezone.now()

    @property
    def ends_at(self) -> datetime:
        return self.deadline or self.session.state_changed_at


PAUSED = Q(session__state__in=_AT_REST) & (Q(deadline=None) | ~Q(session__pause_reason__in=ASLEEP))


class Ticket(models.Model):
    """One API key's way into one sandbox. Its tokens are derived, so no row holds a secret."""

    id = models.UUIDField(primary_key=True, default=uuid.uuid4, editable=False)
    sandbox = models.ForeignKey(Sandbox, on_delete=models.CASCADE, related_name="tickets", db_index=False)
    key = models.ForeignKey(ApiKey, on_delete=models.CASCADE, related_name="+")

    class Meta:
        constraints = [models.UniqueConstraint(fields=["sandbox", "key"], name="one_ticket_per_key")]

    def __str__(self) -> str:
        return f"Ticket {self.pk}"


class KeptSnapshot(models.Model):
    """E2B's snapshots outlive their sandboxes, so each is a template."""

    template = models.OneToOneField(Template, on_delete=models.CASCADE, primary_key=True, related_name="+")
    sandbox_id = models.UUIDField()
    name = models.CharField(max_length=MAX_NAME_LENGTH, blank=True)
    backend = models.CharField(max_length=32)
    limits = models.JSONField()
    sealed_env = models.BinaryField()

    def __str__(self) -> str:
        return self.name

    def env(self) -> dict[str, str]:
        return dict(json.loads(keys.unwrap(self.template.tenant, self.sealed_env)))


class Secret(models.Model):
    """A value that is bound to no host yet, under the tenant's key for credentials."""

    id = models.UUIDField(primary_key=True, default=uuid.uuid4, editable=False)
    tenant = models.ForeignKey(Tenant, on_delete=models.CASCADE, related_name="+")
    name = models.CharField(max_length=MAX_NAME_LENGTH)
    sealed = models.BinaryField()
    version = models.PositiveIntegerField(default=1)
    metadata = models.JSONField(default=dict)
    created_at = models.DateTimeField(default=timezone.now)
    updated_at = models.DateTimeField(default=timezone.now)

    class Meta:
        constraints = [models.UniqueConstraint(fields=["tenant", "name"], name="one_secret_per_name")]

    def __str__(self) -> str:
        return self.name

    def open(self) -> str:
        return unseal([keys.credentials_key(self.tenant)], self.sealed, "E2B secret", self.pk).decode()

    def seal(self, text: str) -> None:
        self.sealed = seal(keys.credentials_key(self.tenant), text.encode(), "E2B secret", self.pk)


class HeaderRule(models.Model):
    """Marks a credential that was made for a sandbox's header, and the secret that it follows."""

    credential = models.OneToOneField(
        Credential, on_delete=models.CASCADE, primary_key=True, related_name="+"
    )
    secret = models.ForeignKey(Secret, on_delete=models.CASCADE, null=True, related_name="rules")

    def __str__(self) -> str:
        return str(self.credential)
