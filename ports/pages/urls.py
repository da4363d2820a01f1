from django.urls import URLPattern

app_name = "ports"
urlpatterns: list[URLPattern] = []
