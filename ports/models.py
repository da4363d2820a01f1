import uuid

from django.db import models

from sandboxes.models import Session
from tenants.models import MAX_NAME_LENGTH, ApiKey, Member


class ShareLink(models.Model):
    """Admits anyone to one preview, for as long as its maker could. Only a hash of its token is kept."""

    id = models.UUIDField(primary_key=True, default=uuid.uuid4, editable=False)
    session = models.ForeignKey(Session, on_delete=models.CASCADE, related_name="share_links")
    port = models.PositiveIntegerField()
    name = models.CharField(max_length=MAX_NAME_LENGTH, blank=True)
    read_only = models.BooleanField(default=False)
    digest = models.CharField(max_length=64, unique=True)
    created_by = models.ForeignKey(Member, on_delete=models.CASCADE, related_name="+")
    key = models.ForeignKey(ApiKey, on_delete=models.CASCADE, null=True, related_name="+")
    created_at = models.DateTimeField(auto_now_add=True)
    expires_at = models.DateTimeField()
    last_used_at = models.DateTimeField(null=True)

    def __str__(self) -> str:
        return self.name or f"Port {self.port}"


class PreviewPass(models.Model):
    """A member's way into one preview from one browser: first a ticket, then the cookie that it bought."""

    session = models.ForeignKey(Session, on_delete=models.CASCADE, related_name="+")
    port = models.PositiveIntegerField()
    member = models.ForeignKey(Member, on_delete=models.CASCADE, related_name="+")
    # The key of the browser's sign-in at the portal. The pass ends with it.
    sign_in = models.CharField(max_length=40)
    digest = models.CharField(max_length=64, unique=True)
    redeemed = models.BooleanField(default=False)
    expires_at = models.DateTimeField()
