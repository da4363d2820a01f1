from django.urls import path

from dashboard.pages import nodes, operator, overview, settings, start, usage

app_name = "dashboard"
urlpatterns = [
    path("", overview.home, name="overview"),
    path("start", start.start, name="start"),
    path("settings", settings.settings, name="settings"),
    path("settings/session-defaults", settings.session_defaults, name="session_defaults"),
    path("settings/isolation", settings.isolation, name="isolation"),
    path("settings/delete", settings.delete, name="delete_tenant"),
    path("usage", usage.usage, name="usage"),
    path("usage/budget", usage.budget, name="budget"),
    path("operator", operator.tenant_list, name="operator"),
    path("operator/nodes", nodes.node_list, name="nodes"),
    path("operator/nodes/new", nodes.add, name="node_add"),
    path("operator/nodes/<uuid:id>/edit", nodes.edit, name="node_edit"),
    path("operator/nodes/<uuid:id>/drain", nodes.drain, name="node_drain"),
    path("operator/nodes/<uuid:id>/reopen", nodes.reopen, name="node_reopen"),
    path("operator/nodes/<uuid:id>/revoke", nodes.revoke, name="node_revoke"),
    path("operator/prices", operator.prices, name="operator_prices"),
    path("operator/tenants/new", operator.create, name="operator_create"),
    path("operator/tenants/<uuid:id>", operator.tenant, name="operator_tenant"),
    path("operator/tenants/<uuid:id>/quotas", operator.quotas, name="operator_quotas"),
]
