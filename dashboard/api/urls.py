from django.urls import path

from dashboard.api import views

urlpatterns = [
    path("overview", views.OverviewView.as_view()),
    path("nodes", views.NodesView.as_view()),
]
