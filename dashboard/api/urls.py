from django.urls import path

from dashboard.api import nodes, operator, quotas, views

urlpatterns = [
    path("overview", views.OverviewView.as_view()),
    path("nodes", views.NodesView.as_view()),
    path("quotas", quotas.QuotasView.as_view()),
    path("budget", quotas.BudgetView.as_view()),
    path("usage/metered", quotas.MeteredView.as_view()),
    path("usage/export", quotas.MeteredExportView.as_view()),
    path("operator/tenants", operator.TenantsView.as_view()),
    path("operator/tenants/<uuid:id>", operator.OperatedTenantView.as_view()),
    path("operator/tenants/<uuid:id>/quotas", operator.TenantQuotasView.as_view()),
    path("operator/tenants/<uuid:id>/usage", operator.TenantUsageView.as_view()),
    path("operator/nodes", nodes.OperatedNodesView.as_view()),
    path("operator/nodes/<uuid:id>", nodes.OperatedNodeView.as_view()),
    path("operator/nodes/<uuid:id>/drain", nodes.DrainView.as_view()),
    path("nodes/join", nodes.JoinView.as_view()),
    path("operator/prices", operator.PricesView.as_view()),
]
