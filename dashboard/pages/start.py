"""The first run: a session by one click, and the same from a program."""

from django.http import HttpResponse
from django.shortcuts import render
from django.template.loader import render_to_string

from sandboxes.access import visible_sessions
from sandboxes.pages.sessions import creating
from tenants.access import PageRequest
from tenants.pages.replies import from_htmx, page

_SNIPPETS = {"curl": "dashboard/snippets/curl.txt", "Python": "dashboard/snippets/python.txt"}


@page("GET")
def start(request: PageRequest) -> HttpResponse:
    context = creating(request.member) | {"newest": visible_sessions(request.member).first()}
    if from_htmx(request):
        return render(request, "dashboard/start_live.html", context)
    api = {"api": request.build_absolute_uri("/api/v1")}
    # `strip` also makes plain text of each, which the page then escapes.
    context["snippets"] = {title: render_to_string(name, api).strip() for title, name in _SNIPPETS.items()}
    return render(request, "dashboard/start.html", context)
