from django.urls import path

from network.api import requests, rules

_SESSION = "sessions/<uuid:id>"

urlpatterns = [
    path("network", rules.NetworkView.as_view()),
    path("network/rules", rules.TenantRulesView.as_view()),
    path("network/rules/<uuid:id>", rules.RuleView.as_view()),
    path(f"{_SESSION}/network", rules.TrafficView.as_view()),
    path(f"{_SESSION}/network/rules", rules.SessionRulesView.as_view()),
    path(f"{_SESSION}/network/log", rules.LogView.as_view()),
    path(f"{_SESSION}/access-requests", requests.SessionRequestsView.as_view()),
    path("access-requests", requests.RequestsView.as_view()),
    path("access-requests/<uuid:id>", requests.RequestView.as_view()),
    path("access-requests/<uuid:id>/approve", requests.ApproveView.as_view()),
    path("access-requests/<uuid:id>/refuse", requests.RefuseView.as_view()),
]
