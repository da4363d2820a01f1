from django.urls import path

from tenants.api import audit, tenant, views

urlpatterns = [
    path("tenant", tenant.TenantView.as_view()),
    path("api-keys", views.ApiKeysView.as_view()),
    path("api-keys/current", views.CurrentApiKeyView.as_view()),
    path("api-keys/<uuid:id>", views.ApiKeyView.as_view()),
    path("audit", audit.AuditView.as_view()),
    path("audit/export", audit.AuditExportView.as_view()),
    path("audit/verify", audit.AuditVerifyView.as_view()),
]
