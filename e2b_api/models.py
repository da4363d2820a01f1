import json
import uuid
from datetime import datetime

from django.db import models
from django.db.models import Q
from django.utils import timezone

from credentials.models import Credential
from sandboxes.models import PauseReason, Session, State, Template
from tenants import keys
from tenants.encryption.sealing import seal, unseal
from tenants.models import MAX_NAME_LENGTH, ApiKey, Tenant

# Nobody asked for these pauses, so to an SDK the sandbox runs on, and its next call wakes it.
_ASLEEP = (PauseReason.IDLE, PauseReason.SHUTDOWN, PauseReason.STOPPED)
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
        session = self.session
        return session.state in _AT_REST and (self.deadline is None or session.pause_reason not in _ASLEEP)

    @property
    def overdue(self) -> bool:
        return self.deadline is not None and self.deadline <= timezone.now()

    @property
    def ends_at(self) -> datetime:
        return self.deadline or self.session.state_changed_at


PAUSED = Q(session__state__in=_AT_REST) & (Q(deadline=None) | ~Q(session__pause_reason__in=_ASLEEP))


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


class Sealed(models.Model):
    """A text under the tenant's key for credentials."""

    tenant = models.ForeignKey(Tenant, on_delete=models.CASCADE, related_name="+")
    id = models.UUIDField(primary_key=True, default=uuid.uuid4, editable=False)
    created_at = models.DateTimeField(default=timezone.now)
    sealed = models.BinaryField()

    class Meta:
        abstract = True

    def open(self) -> str:
        return unseal([keys.credentials_key(self.tenant)], self.sealed, "E2B secret", self.pk).decode()

    def seal(self, text: str) -> None:
        self.sealed = seal(keys.credentials_key(self.tenant), text.encode(), "E2B secret", self.pk)


class Secret(Sealed):
    """A value that is bound to no host yet."""

    name = models.CharField(max_length=MAX_NAME_LENGTH)
    version = models.PositiveIntegerField(default=1)
    metadata = models.JSONField(default=dict)
    updated_at = models.DateTimeField(default=timezone.now)

    class Meta:
        constraints = [models.UniqueConstraint(fields=["tenant", "name"], name="one_secret_per_name")]

    def __str__(self) -> str:
        return self.name


class HeaderRule(Sealed):
    """A header's value as it was written, and the credential that stands for it in the gateway."""

    credential = models.OneToOneField(Credential, on_delete=models.CASCADE, related_name="+")
    secrets = models.ManyToManyField(Secret, related_name="rules")

    def __str__(self) -> str:
        return str(self.credential)
