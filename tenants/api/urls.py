from django.urls import path

from tenants.api import audit, encryption, people_urls, tenant, views

urlpatterns = [
    *people_urls.urlpatterns,
    path("encryption-key", encryption.KeyView.as_view()),
    path("encryption-key/credentials", encryption.KeyCredentialsView.as_view()),
    path("encryption-key/rotate", encryption.RotateKeyView.as_view()),
    path("encryption-key/check", encryption.CheckKeyView.as_view()),
    path("encryption-key/revoke", encryption.RevokeKeyView.as_view()),
    path("encryption-key/restore", encryption.RestoreKeyView.as_view()),
    path("tenant/delete", tenant.DeleteTenantView.as_view()),
    path("tenant", tenant.TenantView.as_view()),
    path("api-keys", views.ApiKeysView.as_view()),
    path("api-keys/current", views.CurrentApiKeyView.as_view()),
    path("api-keys/<uuid:id>", views.ApiKeyView.as_view()),
    path("audit", audit.AuditView.as_view()),
    path("audit/export", audit.AuditExportView.as_view()),
    path("audit/verify", audit.AuditVerifyView.as_view()),
]
