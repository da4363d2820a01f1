from django.urls import path

from builds.pages import views

app_name = "builds"
urlpatterns = [
    path("templates", views.listing, name="list"),
    path("templates/new", views.create, name="create"),
    path("templates/upload", views.upload, name="upload"),
    path("templates/<uuid:id>", views.detail, name="detail"),
    path("templates/<uuid:id>/delete", views.delete, name="delete"),
]
