"""A session's live files. Uploads and downloads go straight to the REST API."""

import posixpath
from functools import partial
from uuid import UUID

from django.http import HttpResponse, JsonResponse
from django.shortcuts import render
from django.urls import reverse

from sandboxes.access import access_session
from sandboxes.actions import editing, files
from sandboxes.api.files import PathQuery
from sandboxes.models import Session
from sandboxes.pages.browsing import browse
from sandboxes.pages.frame import Panel, panel
from tenants.access import PageRequest
from tenants.api.serializers import query, validated
from tenants.errors import Invalid, SpaceError
from tenants.pages.replies import done, page
from tenants.pages.tags import as_label
from tenants.rights import Right


@panel("files")
def file_browser(request: PageRequest, session: Session) -> Panel:
    list_folder = partial(files.list_folder, session, wake=False)
    read = partial(files.read_file, session, wake=False)
    template, context = browse(request, session, list_folder, read, f"/api/v1/sessions/{session.pk}/files")
    return template, context | {
        "archive_url": f"/api/v1/sessions/{session.pk}/files/archive",
        "rename_url": reverse("sandboxes:file_rename", args=[session.pk]),
        "delete_url": reverse("sandboxes:file_delete", args=[session.pk]),
    }


def _subject(request: PageRequest, id: UUID) -> tuple[Session, str]:
    session = access_session(request.member, id, need=Right.WORK)
    return session, validated(PathQuery, query(request))["path"]


def _inside(folder: str, name: str) -> str:
    if not name:
        raise Invalid("name: Give a name.", field="name")
    return str(validated(PathQuery, {"path": posixpath.join(folder, name)})["path"])


@page("GET")
def exists(request: PageRequest, id: UUID) -> HttpResponse:
    """Lets an upload ask before it replaces a file."""
    session, folder = _subject(request, id)
    try:
        files.stat_file(session, _inside(folder, request.GET.get("name", "")))
    except SpaceError as error:
        if error.code != "not_found":
            raise
        return JsonResponse({"exists": False})
    return JsonResponse({"exists": True})


@page("GET")
def edit(request: PageRequest, id: UUID) -> HttpResponse:
    """The dialog saves through the REST API."""
    session, path = _subject(request, id)
    context: dict[str, object] = {"session": session, "path": path, "name": posixpath.basename(path)}
    try:
        context["document"] = editing.read_text(session, path, wake=False)
    except SpaceError as error:
        context["error"] = error
    return render(request, "sandboxes/file_edit.html", context)


@page("GET", "POST")
def create_folder(request: PageRequest, id: UUID) -> HttpResponse:
    session, path = _subject(request, id)
    if request.method == "GET":
        return render(request, "sandboxes/folder_create.html", {"path": path})
    files.make_folder(session, _inside(path, request.POST.get("name", "").strip()))
    return done()


@page("GET", "POST")
def rename(request: PageRequest, id: UUID) -> HttpResponse:
    session, path = _subject(request, id)
    folder, name = posixpath.split(path)
    if request.method == "GET":
        return render(request, "sandboxes/file_rename.html", {"name": name})
    # The field spells out what can't be typed, so the same text means the same name.
    if (wanted := request.POST.get("name", "")) != as_label(name):
        files.move_file(session, path, _inside(folder, wanted.strip()))
    return done()


@page("GET", "POST")
def delete(request: PageRequest, id: UUID) -> HttpResponse:
    session, path = _subject(request, id)
    if request.method == "GET":
        return render(request, "sandboxes/file_delete.html", {"path": path, "name": posixpath.basename(path)})
    files.delete_file(session, path)
    return done()
