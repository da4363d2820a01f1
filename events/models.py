import json
import uuid
from typing import Any

from django.db import models
from django.utils import timezone

from tenants import keys
from tenants.encryption.sealing import seal, unseal
from tenants.models import Tenant


class EventType(models.TextChoices):
    SESSION_CREATED = "session.created"
    SESSION_PAUSED = "session.paused"
    SESSION_RESUMED = "session.resumed"
    SESSION_REWOUND = "session.rewound"
    SESSION_FORKED = "session.forked"
    SESSION_MOVED = "session.moved"
    SESSION_DELETED = "session.deleted"
    SESSION_LIMIT = "session.limit"
    SESSION_PROCESSES_LOST = "session.processes_lost"
    SESSION_FILES_LOST = "session.files_lost"
    SESSION_FILES_RESCUED = "session.files_rescued"
    SESSION_FAILED = "session.failed"
    SESSION_STORAGE = "session.storage"
    SNAPSHOT_CREATED = "snapshot.created"
    COMMAND_ENDED = "command.ended"
    BISECTION_ENDED = "bisection.ended"
    ACCESS_REQUESTED = "access.requested"
    TEMPLATE_READY = "template.ready"
    TEMPLATE_FAILED = "template.failed"
    WEBHOOK_TESTED = "webhook.tested"


class Feed(models.Model):
    """Its row is locked from taking a number until the commit, so events appear in their numbers' order."""

    tenant = models.OneToOneField(Tenant, on_delete=models.CASCADE, primary_key=True, related_name="+")
    last = models.PositiveBigIntegerField(default=0)

    def __str__(self) -> str:
        return f"{self.last} events"


class FeedEvent(models.Model):
    """It holds no command's text or output, and no file."""

    id = models.UUIDField(primary_key=True, default=uuid.uuid4, editable=False)
    tenant = models.ForeignKey(Tenant, on_delete=models.CASCADE, related_name="+", db_index=False)
    number = models.PositiveBigIntegerField()
    created_at = models.DateTimeField(default=timezone.now, db_index=True)
    type = models.CharField(max_length=32, choices=EventType.choices)
    session = models.UUIDField(null=True)  # It may be gone.
    data = models.JSONField()

    class Meta:
        constraints = [models.UniqueConstraint(fields=["tenant", "number"], name="one_event_per_number")]

    def __str__(self) -> str:
        return self.type


class Webhook(models.Model):
    id = models.UUIDField(primary_key=True, default=uuid.uuid4, editable=False)
    tenant = models.ForeignKey(Tenant, on_delete=models.CASCADE, related_name="webhooks")
    created_at = models.DateTimeField(auto_now_add=True)
    host = models.CharField(max_length=255)
    # `url`, which is often a secret itself, `secret`, and after a rotation `old_secret`.
    sealed = models.BinaryField()
    rotated_at = models.DateTimeField(null=True)
    types = models.JSONField(default=list)
    enabled = models.BooleanField(default=True)
    problem = models.TextField(null=True)  # Why it was switched off, if not by a person.
    succeeded_at = models.DateTimeField(null=True)

    def __str__(self) -> str:
        return self.host

    def secrets(self) -> dict[str, str]:
        return dict(json.loads(unseal([keys.credentials_key(self.tenant)], self.sealed, "webhook", self.pk)))

    def set_secrets(self, values: dict[str, Any]) -> None:
        self.sealed = seal(keys.credentials_key(self.tenant), json.dumps(values).encode(), "webhook", self.pk)

    @property
    def url(self) -> str:
        return self.secrets()["url"]


class DeliveryState(models.TextChoices):
    PENDING = "pending"
    DELIVERED = "delivered"
    FAILED = "failed"


class Delivery(models.Model):
    """One event on its way to one webhook. The job lives here, so no restart loses it."""

    id = models.UUIDField(primary_key=True, default=uuid.uuid4, editable=False)
    webhook = models.ForeignKey(Webhook, on_delete=models.CASCADE, related_name="deliveries", db_index=False)
    event = models.ForeignKey(FeedEvent, on_delete=models.CASCADE, related_name="+")
    created_at = models.DateTimeField(default=timezone.now)
    state = models.CharField(max_length=16, choices=DeliveryState.choices, default=DeliveryState.PENDING)
    due_at = models.DateTimeField(null=True, default=timezone.now, db_index=True)
    attempts = models.JSONField(default=list)

    class Meta:
        indexes = [models.Index(fields=["webhook", "-created_at"])]

    def __str__(self) -> str:
        return f"Delivery {self.pk}"
