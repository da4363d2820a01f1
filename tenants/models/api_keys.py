import uuid
from datetime import datetime

from django.db import models
from django.utils import timezone

from tenants.models.people import Member
from tenants.models.tenants import MAX_NAME_LENGTH

# How many keys may stand between a person and a key, the key included.
MAX_GENERATIONS = 4


class ApiKeyQuerySet(models.QuerySet["ApiKey"]):
    def live(self, now: datetime | None = None) -> "ApiKeyQuerySet":
        lasts = models.Q(expires_at=None) | models.Q(expires_at__gt=now or timezone.now())
        return self.filter(lasts, revoked_at=None)

    def family_of(self, key: "ApiKey") -> "ApiKeyQuerySet":
        """The key, the keys that it made, and theirs."""
        lines = [("__".join(["parent"] * steps) or "pk", key.pk) for steps in range(MAX_GENERATIONS)]
        return self.filter(models.Q(*lines, _connector=models.Q.OR))


class ApiKey(models.Model):
    """Acts as its member, within its scopes and the member's role of today. Only a hash of it is kept."""

    id = models.UUIDField(primary_key=True, default=uuid.uuid4, editable=False)
    member = models.ForeignKey(Member, on_delete=models.CASCADE, related_name="api_keys")
    name = models.CharField(max_length=MAX_NAME_LENGTH)
    prefix = models.CharField(max_length=16)
    digest = models.CharField(max_length=64, unique=True)
    scopes = models.JSONField(default=list)
    # The one session that it is limited to, which this app knows no more about.
    session_id = models.UUIDField(null=True, db_index=True)
    # The key that made it, and that it ends with.
    parent = models.ForeignKey("self", on_delete=models.CASCADE, null=True, related_name="children")
    generation = models.PositiveSmallIntegerField(default=1)
    created_at = models.DateTimeField(auto_now_add=True)
    expires_at = models.DateTimeField(null=True)
    last_used_at = models.DateTimeField(null=True)
    revoked_at = models.DateTimeField(null=True)

    objects = ApiKeyQuerySet.as_manager()

    def __str__(self) -> str:
        return self.name

    @property
    def expired(self) -> bool:
        return self.expires_at is not None and self.expires_at <= timezone.now()
