from django.urls import path

from tenants.pages import api_keys, audit, sign_in

app_name = "tenants"
urlpatterns = [
    path("sign-in", sign_in.sign_in, name="sign_in"),
    path("sign-out", sign_in.sign_out, name="sign_out"),
    path("welcome", sign_in.set_password, name="set_password"),
    path("welcome/check", sign_in.check_link, name="check_link"),
    path("keys", api_keys.key_list, name="keys"),
    path("keys/new", api_keys.create, name="key_create"),
    path("keys/<uuid:id>/revoke", api_keys.revoke, name="key_revoke"),
    path("audit", audit.log, name="audit"),
    path("audit/verify", audit.verify, name="audit_verify"),
]
