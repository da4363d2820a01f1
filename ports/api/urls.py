from django.urls import path

from ports.api import views

_SESSION = "sessions/<uuid:id>"

urlpatterns = [
    path(f"{_SESSION}/ports", views.PortsView.as_view()),
    path(f"{_SESSION}/ports/<int:port>", views.PortView.as_view()),
    path(f"{_SESSION}/share-links", views.ShareLinksView.as_view()),
    path(f"{_SESSION}/share-links/<uuid:link_id>", views.ShareLinkView.as_view()),
]
