from django.urls import path

from builds.api import views

urlpatterns = [
    path("templates", views.TemplatesView.as_view()),
    path("templates/archive", views.ArchiveView.as_view()),
    path("templates/<uuid:id>", views.TemplateView.as_view()),
    path("templates/<uuid:id>/log", views.LogView.as_view()),
]
