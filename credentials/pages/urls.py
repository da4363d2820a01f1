from django.urls import path

from credentials.pages import connecting, credentials, grants

app_name = "credentials"
urlpatterns = [
    path("credentials", credentials.credential_list, name="list"),
    path("credentials/new", credentials.create, name="create"),
    path("credentials/callback", connecting.callback, name="callback"),
    path("credentials/<uuid:id>", credentials.detail, name="detail"),
    path("credentials/<uuid:id>/edit", credentials.edit, name="edit"),
    path("credentials/<uuid:id>/test", credentials.try_out, name="test"),
    path("credentials/<uuid:id>/rotate", credentials.rotate, name="rotate"),
    path("credentials/<uuid:id>/revoke", credentials.revoke, name="revoke"),
    path("credentials/<uuid:id>/connect", connecting.connect, name="connect"),
    path("credentials/<uuid:id>/disconnect", connecting.disconnect, name="disconnect"),
    path("credentials/<uuid:id>/grant", grants.grant_credential, name="grant_credential"),
    path("sessions/<uuid:id>/grants/new", grants.grant_to_session, name="grant_to_session"),
    path("sessions/<uuid:id>/grants/<uuid:grant_id>/revoke", grants.revoke, name="revoke_grant"),
]
