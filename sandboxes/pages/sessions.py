from typing import Any
from uuid import UUID

from django.http import HttpResponse
from django.shortcuts import render
from django.urls import reverse

from sandboxes.access import access_session, events_of
from sandboxes.actions import sessions
from sandboxes.actions.defaults import defaults_of
from sandboxes.api.serializers import NewSessionSerializer, SessionChangesSerializer
from sandboxes.models import Session
from sandboxes.pages import backends
from sandboxes.pages.capacity import capacity, describe_limits
from sandboxes.pages.forms import IDLE_CHOICES, NEVER, new_session_fields
from sandboxes.pages.frame import Panel, header, panel, read_only
from sandboxes.templates import named_template, usable_names, visible_templates
from tenants.access import PageRequest
from tenants.api.serializers import validated
from tenants.errors import Conflict, NotFound
from tenants.models import Member
from tenants.pages.replies import done, go_to, newest_first, page
from tenants.rights import Right

_DELETED = "The session was deleted."


def creating(member: Member) -> dict[str, Any]:
    """For a page that offers to create a session."""
    room = capacity(member.tenant)
    barred = read_only(member)
    return {"capacity": room, "read_only": barred, "cannot_create": barred or room.obstacle}


def limit_inputs(member: Member) -> dict[str, Any]:
    """The context of sandboxes/limit_inputs.html."""
    defaults = defaults_of(member.tenant)
    idle = defaults.idle_timeout or NEVER
    choices = IDLE_CHOICES | {idle: IDLE_CHOICES.get(idle, f"{idle} seconds")}
    return {
        "limits": describe_limits(defaults.limits, {}),
        "idle_choices": choices.items(),
        "idle_default": idle,
    }


@page("GET")
def create_buttons(request: PageRequest) -> HttpResponse:
    return render(request, "sandboxes/create_buttons.html", creating(request.member))


@page("GET", "POST")
def create(request: PageRequest) -> HttpResponse:
    if request.method == "GET":
        request.member.require(Right.WORK)
        with_memory = (
            visible_templates(request.member).filter(has_memory=True).values_list("name", "saved_on")
        )
        notes = {name: f" (its processes run only on {backend})" for name, backend in with_memory}
        choices = [(name, name + notes.get(name, "")) for name in usable_names(request.member)]
        if chosen := named_template(request.member, request.GET.get("template", ""), "template", build=False):
            choices.insert(
                0,
                (str(chosen.pk), f"{chosen.name} ({(chosen.digest or '')[:12]}){notes.get(chosen.name, '')}"),
            )
        context = {
            "backends": backends.choices(capacity(request.member.tenant).backends),
            "templates": choices,
            **limit_inputs(request.member),
        }
        return render(request, "sandboxes/create.html", context)
    fields = validated(NewSessionSerializer, new_session_fields(request.POST) | backends.chosen(request.POST))
    try:
        session = sessions.create_session(request.member, **fields, wait_for_template=False)
    except Conflict as error:
        if error.code != "template_building":
            raise
        said = "The template is being built first. Create the session from here when it is ready."
        return go_to(f"/app/templates/{error.details['template']}", said)
    return go_to(reverse("sandboxes:session", args=[session.pk]))


@page("GET")
def status(request: PageRequest, id: UUID) -> HttpResponse:
    try:
        session = access_session(request.member, id, need=Right.SEE)
    except NotFound:
        return go_to(reverse("sandboxes:list"), _DELETED)
    return render(request, "sandboxes/status.html", header(request.member, session))


@panel("details")
def details(request: PageRequest, session: Session) -> Panel:
    return "sandboxes/details.html", {
        "limits": describe_limits(session.limits, session.enforcement),
        "idle_timeout": IDLE_CHOICES.get(session.idle_timeout or NEVER, f"{session.idle_timeout} seconds"),
        "events": newest_first(request, events_of(session)),
    }


@page("GET", "POST")
def rename(request: PageRequest, id: UUID) -> HttpResponse:
    session = access_session(request.member, id, need=Right.WORK)
    if request.method == "GET":
        return render(request, "sandboxes/rename.html", {"session": session})
    fields = validated(SessionChangesSerializer, {"name": request.POST.get("name", "")})
    sessions.update_session(session, **fields)
    return done()


@page("POST")
def pause(request: PageRequest, id: UUID) -> HttpResponse:
    sessions.pause_session(access_session(request.member, id, need=Right.WORK))
    return done()


@page("POST")
def resume(request: PageRequest, id: UUID) -> HttpResponse:
    sessions.resume_session(access_session(request.member, id, need=Right.WORK))
    return done()


@page("GET", "POST")
def delete(request: PageRequest, id: UUID) -> HttpResponse:
    session = access_session(request.member, id, need=Right.WORK)
    if request.method == "GET":
        return render(request, "sandboxes/delete.html", {"session": session})
    sessions.delete_session(session)
    return go_to(reverse("sandboxes:list"), _DELETED)
