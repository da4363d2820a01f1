"""Running and stopping commands, and the little that terminals need besides their websocket."""

from uuid import UUID

from django.http import HttpResponse, JsonResponse
from django.shortcuts import render

from sandboxes.access import access_session
from sandboxes.actions import commands, terminals
from sandboxes.api.command_serializers import NewCommandSerializer
from sandboxes.models import State
from tenants.access import PageRequest
from tenants.api.serializers import validated
from tenants.errors import SpaceError
from tenants.pages.replies import done, page
from tenants.rights import Right


@page("GET", "POST")
def run(request: PageRequest, id: UUID) -> HttpResponse:
    session = access_session(request.member, id, need=Right.WORK)
    if request.method == "GET":
        return render(request, "sandboxes/command_run.html")
    fields = validated(NewCommandSerializer, {"command": request.POST.get("command", "")})
    commands.run_command(session, fields["command"], background=True)
    return done()


@page("POST")
def stop(request: PageRequest, id: UUID) -> HttpResponse:
    session = access_session(request.member, id, need=Right.WORK)
    commands.stop_command(session, commands.get_command(session, request.GET.get("id", "")).id)
    return done("Command stopped.")


@page("GET")
def terminal_names(request: PageRequest, id: UUID) -> HttpResponse:
    """Null when the sandbox can't be asked. The websocket tells the viewer why."""
    session = access_session(request.member, id, need=Right.READ)
    try:
        found = terminals.list_terminals(session) if session.state == State.RUNNING else None
    except SpaceError:
        found = None
    return JsonResponse({"names": found and [terminal.name for terminal in found]})


@page("GET", "POST")
def close_terminal(request: PageRequest, id: UUID) -> HttpResponse:
    session = access_session(request.member, id, need=Right.WORK)
    name = terminals.check_name(request.GET.get("name", ""))
    if request.method == "GET":
        return render(request, "sandboxes/terminal_close.html", {"name": name})
    try:
        terminals.close_terminal(session, name)
    except SpaceError as error:
        if error.code != "not_found":
            raise
    return done(**{"terminal-closed": name})
