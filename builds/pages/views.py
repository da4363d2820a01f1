from uuid import UUID

from django.http import HttpResponse
from django.shortcuts import render
from django.urls import reverse

from builds.access import access_template
from builds.actions import logs, templates
from builds.api.views import create_as_asked
from sandboxes.pages.frame import read_only
from sandboxes.templates import usable_names, visible_templates
from tenants.access import PageRequest
from tenants.pages.replies import from_htmx, go_to, newest_first, page
from tenants.rights import Right

_SHOWN_LOG = 40_000


@page("GET")
def listing(request: PageRequest) -> HttpResponse:
    rows = newest_first(request, visible_templates(request.member).select_related("build"))
    context = {"templates": rows, "read_only": read_only(request.member)}
    return render(request, "builds/rows.html" if from_htmx(request) else "builds/list.html", context)


@page("GET", "POST")
def create(request: PageRequest) -> HttpResponse:
    request.member.require(Right.WORK)
    snapshot = request.GET.get("snapshot")
    if request.method == "GET":
        context = {"names": usable_names(request.member), "snapshot": snapshot}
        return render(request, "builds/create.html", context)
    typed = {
        name: request.POST.get(name, "").strip() for name in ("name", "base", "image", "username", "password")
    }
    script = request.POST.get("commands", "").strip()
    fields = typed | {"snapshot": snapshot, "commands": script and [script]}
    if typed["image"]:
        del fields["base"]
    made = create_as_asked(request.member, {name: value for name, value in fields.items() if value})
    return go_to(reverse("builds:detail", args=[made.pk]))


@page("GET")
def upload(request: PageRequest) -> HttpResponse:
    request.member.require(Right.WORK)
    return render(request, "builds/upload.html")


@page("GET")
def detail(request: PageRequest, id: UUID) -> HttpResponse:
    template = access_template(request.member, id, need=Right.READ)
    start = max(logs.length(template) - _SHOWN_LOG, 0)
    context = {"template": template, "log": logs.read(template, start), "cut": start > 0}
    context["read_only"] = read_only(request.member)
    return render(request, "builds/detail_live.html" if from_htmx(request) else "builds/detail.html", context)


@page("GET", "POST")
def delete(request: PageRequest, id: UUID) -> HttpResponse:
    template = access_template(request.member, id, need=Right.WORK)
    if request.method == "GET":
        return render(request, "builds/delete.html", {"template": template})
    templates.delete_template(template)
    return go_to(reverse("builds:list"), "The template was deleted.")
