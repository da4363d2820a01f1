"""The one place where an id from outside becomes a webhook or a delivery."""

from uuid import UUID

from django.db.models import QuerySet

from events.models import Delivery, Webhook
from tenants.errors import NotFound
from tenants.models import Member
from tenants.rights import Right


def visible_webhooks(member: Member) -> QuerySet[Webhook]:
    member.require(Right.MANAGE)
    return Webhook.objects.filter(tenant_id=member.tenant_id).select_related("tenant")


def access_webhook(member: Member, webhook_id: UUID) -> Webhook:
    webhook = (
        Webhook.objects.filter(tenant_id=member.tenant_id, pk=webhook_id).select_related("tenant").first()
    )
    if webhook is None:
        raise NotFound("No such webhook.")
    member.require(Right.MANAGE)
    return webhook


def deliveries_of(webhook: Webhook) -> QuerySet[Delivery]:
    return webhook.deliveries.select_related("event")


def access_delivery(webhook: Webhook, delivery_id: UUID) -> Delivery:
    if delivery := deliveries_of(webhook).filter(pk=delivery_id).first():
        return delivery
    raise NotFound("No such delivery. It may have expired.")
