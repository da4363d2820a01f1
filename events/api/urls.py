from django.urls import path

from events.api import feed, webhooks

_WEBHOOK = "webhooks/<uuid:id>"

urlpatterns = [
    path("events", feed.FeedView.as_view()),
    path("events/stream", feed.StreamView.as_view()),
    path("webhooks", webhooks.WebhooksView.as_view()),
    path(_WEBHOOK, webhooks.WebhookView.as_view()),
    path(f"{_WEBHOOK}/rotate", webhooks.RotateView.as_view()),
    path(f"{_WEBHOOK}/test", webhooks.TryView.as_view()),
    path(f"{_WEBHOOK}/deliveries", webhooks.DeliveriesView.as_view()),
    path(f"{_WEBHOOK}/deliveries/<uuid:delivery_id>/redeliver", webhooks.RedeliverView.as_view()),
]
