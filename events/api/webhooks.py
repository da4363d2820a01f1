from uuid import UUID

from drf_spectacular.utils import extend_schema
from rest_framework.response import Response
from rest_framework.views import APIView

from events.access import access_delivery, access_webhook, deliveries_of, visible_webhooks
from events.actions import webhooks
from events.api.serializers import (
    DeliverySerializer,
    NewWebhookSerializer,
    WebhookChangesSerializer,
    WebhookSerializer,
    WebhookWithSecretSerializer,
)
from tenants.api.authentication import ApiRequest
from tenants.api.idempotency import idempotent
from tenants.api.pagination import NewestFirst, paginated
from tenants.api.serializers import validated
from tenants.rights import Right

_tagged = extend_schema(tags=["webhooks"])


@_tagged
class WebhooksView(APIView):
    pagination_class = NewestFirst

    @extend_schema(summary="List webhooks", responses=WebhookSerializer(many=True))
    def get(self, request: ApiRequest) -> Response:
        return paginated(request, visible_webhooks(request.member), WebhookSerializer)

    @extend_schema(
        summary="Create a webhook", request=NewWebhookSerializer, responses={201: WebhookWithSecretSerializer}
    )
    @idempotent
    def post(self, request: ApiRequest) -> Response:
        request.member.require(Right.MANAGE)
        made, secret = webhooks.create_webhook(
            request.member, **validated(NewWebhookSerializer, request.data)
        )
        return Response(WebhookWithSecretSerializer(made, context={"secret": secret}).data, status=201)


@_tagged
class WebhookView(APIView):
    @extend_schema(summary="Get a webhook", responses=WebhookSerializer)
    def get(self, request: ApiRequest, id: UUID) -> Response:
        return Response(WebhookSerializer(access_webhook(request.member, id)).data)

    @extend_schema(summary="Change a webhook", request=WebhookChangesSerializer, responses=WebhookSerializer)
    def patch(self, request: ApiRequest, id: UUID) -> Response:
        webhook = access_webhook(request.member, id)
        webhooks.change_webhook(webhook, **validated(WebhookChangesSerializer, request.data))
        return Response(WebhookSerializer(webhook).data)

    @extend_schema(summary="Delete a webhook and its log", responses={204: None})
    def delete(self, request: ApiRequest, id: UUID) -> Response:
        webhooks.delete_webhook(access_webhook(request.member, id))
        return Response(status=204)


@_tagged
class RotateView(APIView):
    @extend_schema(summary="Replace a webhook's secret", request=None, responses=WebhookWithSecretSerializer)
    def post(self, request: ApiRequest, id: UUID) -> Response:
        secret = webhooks.rotate_secret(webhook := access_webhook(request.member, id))
        return Response(WebhookWithSecretSerializer(webhook, context={"secret": secret}).data)


@_tagged
class TryView(APIView):
    @extend_schema(summary="Send a webhook a test event", request=None, responses={201: DeliverySerializer})
    def post(self, request: ApiRequest, id: UUID) -> Response:
        return Response(
            DeliverySerializer(webhooks.send_test(access_webhook(request.member, id))).data, status=201
        )


@_tagged
class DeliveriesView(APIView):
    pagination_class = NewestFirst

    @extend_schema(summary="List a webhook's deliveries", responses=DeliverySerializer(many=True))
    def get(self, request: ApiRequest, id: UUID) -> Response:
        return paginated(request, deliveries_of(access_webhook(request.member, id)), DeliverySerializer)


@_tagged
class RedeliverView(APIView):
    @extend_schema(summary="Deliver an event again", request=None, responses={201: DeliverySerializer})
    def post(self, request: ApiRequest, id: UUID, delivery_id: UUID) -> Response:
        delivery = access_delivery(access_webhook(request.member, id), delivery_id)
        return Response(DeliverySerializer(webhooks.redeliver(delivery)).data, status=201)
