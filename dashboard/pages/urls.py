from django.urls import path

from dashboard.pages import operator, overview, settings, start, usage

app_name = "dashboard"
urlpatterns = [
    path("", overview.home, name="overview"),
    path("start", start.start, name="start"),
    path("settings", settings.settings, name="settings"),
    path("settings/session-defaults", settings.session_defaults, name="session_defaults"),
    path("settings/delete", settings.delete, name="delete_tenant"),
    path("usage", usage.usage, name="usage"),
    path("usage/budget", usage.budget, name="budget"),
    path("operator", operator.tenant_list, name="operator"),
    path("operator/prices", operator.prices, name="operator_prices"),
    path("operator/tenants/new", operator.create, name="operator_create"),
    path("operator/tenants/<uuid:id>", operator.tenant, name="operator_tenant"),
    path("operator/tenants/<uuid:id>/quotas", operator.quotas, name="operator_quotas"),
]
