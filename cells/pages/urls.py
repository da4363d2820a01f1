from django.urls import path

from cells.pages import views

app_name = "cells"
urlpatterns = [
    path("sessions/<uuid:id>/code", views.console, name="console"),
    path("result-frame", views.frame, name="frame"),
]
