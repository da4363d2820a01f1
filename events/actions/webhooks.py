"""Creating, changing and testing webhooks."""

import base64
import secrets
from urllib.parse import urlsplit

from django.db import transaction
from django.utils import timezone

from events.actions.feed import publish
from events.limits import MAX_WEBHOOKS
from events.models import Delivery, DeliveryState, EventType, Webhook
from tenants import audit, outbound
from tenants.errors import Conflict
from tenants.models import Member
from tenants.quotas import locked
from tenants.rights import Right


def _new_secret() -> str:
    return f"whsec_{base64.b64encode(secrets.token_bytes(32)).decode()}"


def _aim(webhook: Webhook, url: str, kept: dict[str, str]) -> None:
    url = outbound.check_url(url, field="url")
    webhook.host = str(urlsplit(url).hostname)[:255]
    webhook.set_secrets(kept | {"url": url})


def create_webhook(member: Member, url: str, types: list[str] | None = None) -> tuple[Webhook, str]:
    """Returns its signing secret too, which is never shown again."""
    member.require(Right.MANAGE)
    webhook, secret = Webhook(tenant=member.tenant, types=types or []), _new_secret()
    _aim(webhook, url, {"secret": secret})
    with transaction.atomic():
        locked(member.tenant_id)
        if member.tenant.webhooks.count() >= MAX_WEBHOOKS:
            raise Conflict(f"The tenant has {MAX_WEBHOOKS} webhooks. Delete one.", code="webhook_limit")
        webhook.save(force_insert=True)
        audit.record(member.tenant, "webhook.created", webhook, types=webhook.types)
    return webhook, secret


@transaction.atomic
def change_webhook(
    webhook: Webhook, *, url: str | None = None, types: list[str] | None = None, enabled: bool | None = None
) -> None:
    webhook.refresh_from_db(from_queryset=Webhook.objects.select_for_update())
    if url is not None:
        _aim(webhook, url, webhook.secrets())
    if types is not None:
        webhook.types = types
    if enabled is not None:
        webhook.enabled, webhook.problem = enabled, None
    webhook.save()
    if not webhook.enabled:
        give_up_deliveries(webhook)
    audit.record(webhook.tenant, "webhook.changed", webhook, types=webhook.types, enabled=webhook.enabled)


def give_up_deliveries(webhook: Webhook) -> None:
    webhook.deliveries.filter(state=DeliveryState.PENDING).update(state=DeliveryState.FAILED, due_at=None)


@transaction.atomic
def rotate_secret(webhook: Webhook) -> str:
    """For a day, deliveries are signed with the old one as well."""
    webhook.refresh_from_db(from_queryset=Webhook.objects.select_for_update())
    kept, secret = webhook.secrets(), _new_secret()
    webhook.set_secrets(kept | {"secret": secret, "old_secret": kept["secret"]})
    webhook.rotated_at = timezone.now()
    webhook.save()
    audit.record(webhook.tenant, "webhook.rotated", webhook)
    return secret


@transaction.atomic
def delete_webhook(webhook: Webhook) -> None:
    audit.record(webhook.tenant, "webhook.deleted", webhook)
    webhook.delete()


@transaction.atomic
def send_test(webhook: Webhook) -> Delivery:
    audit.record(webhook.tenant, "webhook.tested", webhook)
    return publish(
        webhook.tenant_id, EventType.WEBHOOK_TESTED, [{"webhook": str(webhook.pk)}], only_to=webhook
    )[0]


@transaction.atomic
def redeliver(delivery: Delivery) -> Delivery:
    """As a new delivery of the same event, so with the same `webhook-id`."""
    webhook = delivery.webhook
    audit.record(webhook.tenant, "webhook.redelivered", webhook, event=delivery.event_id)
    return webhook.deliveries.create(event=delivery.event)
