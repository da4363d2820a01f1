from django.urls import path

from cells.api import views

_SESSION = "sessions/<uuid:id>"
_CONTEXT = f"{_SESSION}/contexts/<slug:context_id>"

urlpatterns = [
    path(f"{_SESSION}/code", views.CodeView.as_view()),
    path(f"{_SESSION}/contexts", views.ContextsView.as_view()),
    path(_CONTEXT, views.ContextView.as_view()),
    path(f"{_CONTEXT}/interrupt", views.InterruptView.as_view()),
    path(f"{_CONTEXT}/restart", views.RestartView.as_view()),
    path(f"{_SESSION}/packages", views.PackagesView.as_view()),
]
