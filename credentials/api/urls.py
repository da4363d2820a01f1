from django.urls import path

from credentials.api import grants, views

urlpatterns = [
    path("credentials", views.CredentialsView.as_view()),
    path("credentials/<uuid:id>", views.CredentialView.as_view()),
    path("credentials/<uuid:id>/rotate", views.RotateView.as_view()),
    path("credentials/<uuid:id>/test", views.TryView.as_view()),
    path("credentials/<uuid:id>/disconnect", views.DisconnectView.as_view()),
    path("credential-presets", views.PresetsView.as_view()),
    path("credentials/<uuid:id>/grants", grants.HoldersView.as_view()),
    path("sessions/<uuid:id>/grants", grants.GrantsView.as_view()),
    path("sessions/<uuid:id>/grants/<uuid:grant_id>", grants.GrantView.as_view()),
]
