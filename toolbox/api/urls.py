from django.urls import path

from toolbox.api import views

urlpatterns = [
    path("mcp", views.McpView.as_view()),
    path("tools", views.ToolsView.as_view()),
    path("tools/<slug:tool>", views.CallView.as_view()),
]
