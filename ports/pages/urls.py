from django.urls import path

from ports.pages import views

_SESSION = "sessions/<uuid:id>"

app_name = "ports"
urlpatterns = [
    path(f"{_SESSION}/ports", views.port_list, name="list"),
    path(f"{_SESSION}/ports/<int:port>/open", views.open_preview, name="open"),
    path(f"{_SESSION}/ports/<int:port>/share", views.share, name="share"),
    path(f"{_SESSION}/ports/<int:port>/forward", views.forward, name="forward"),
    path(f"{_SESSION}/ssh", views.ssh, name="ssh"),
    path(f"{_SESSION}/share-links/<uuid:link_id>/revoke", views.revoke, name="revoke"),
]
