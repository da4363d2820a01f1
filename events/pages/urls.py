from django.urls import path

from events.pages import views

_WEBHOOK = "webhooks/<uuid:id>"

app_name = "events"
urlpatterns = [
    path("webhooks", views.listing, name="list"),
    path("webhooks/new", views.create, name="create"),
    path(_WEBHOOK, views.detail, name="detail"),
    path(f"{_WEBHOOK}/edit", views.edit, name="edit"),
    path(f"{_WEBHOOK}/rotate", views.rotate, name="rotate"),
    path(f"{_WEBHOOK}/test", views.send_test, name="test"),
    path(f"{_WEBHOOK}/delete", views.delete, name="delete"),
    path(f"{_WEBHOOK}/deliveries/<uuid:delivery_id>/redeliver", views.redeliver, name="redeliver"),
]
