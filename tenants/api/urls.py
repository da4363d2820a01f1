from django.urls import path

from tenants.api import tenant, views

urlpatterns = [
    path("tenant", tenant.TenantView.as_view()),
    path("api-keys", views.ApiKeysView.as_view()),
    path("api-keys/<uuid:id>", views.ApiKeyView.as_view()),
]
