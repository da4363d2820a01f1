from django.urls import path

from tenants.pages import api_keys, audit, encryption, people_urls

app_name = "tenants"
urlpatterns = [
    *people_urls.urlpatterns,
    path("keys", api_keys.key_list, name="keys"),
    path("keys/new", api_keys.create, name="key_create"),
    path("keys/<uuid:id>/revoke", api_keys.revoke, name="key_revoke"),
    path("audit", audit.log, name="audit"),
    path("audit/verify", audit.verify, name="audit_verify"),
    path("encryption", encryption.status, name="encryption"),
    path("encryption/use/<slug:provider>", encryption.switch, name="encryption_switch"),
    path("encryption/credentials", encryption.replace_credentials, name="encryption_credentials"),
    path("encryption/rotate", encryption.rotate, name="encryption_rotate"),
    path("encryption/check", encryption.check, name="encryption_check"),
    path("encryption/revoke", encryption.revoke, name="encryption_revoke"),
    path("encryption/restore", encryption.restore, name="encryption_restore"),
]
