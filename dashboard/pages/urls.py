from django.urls import path

from dashboard.pages import overview, settings, start

app_name = "dashboard"
urlpatterns = [
    path("", overview.home, name="overview"),
    path("start", start.start, name="start"),
    path("settings", settings.settings, name="settings"),
]
