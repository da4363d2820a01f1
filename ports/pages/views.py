from typing import Any
from uuid import UUID

from django.conf import settings
from django.http import HttpResponse, HttpResponseRedirect
from django.shortcuts import render

from ports import origins
from ports.access import access_share_link, check_port, share_links_of
from ports.actions.listening import list_ports
from ports.actions.passes import issue_ticket
from ports.actions.sharing import create_share_link, revoke_share_link, share_url
from ports.api.views import ShareLinkSerializer
from ports.limits import SHARE_SECONDS
from ports.origins import Preview
from sandboxes.access import access_session
from sandboxes.models import Session
from sandboxes.pages.frame import Panel, panel
from tenants.access import PageRequest
from tenants.api.serializers import validated
from tenants.errors import SpaceError
from tenants.pages.replies import done, page
from tenants.rights import Right

_LIFETIMES = {3600: "1 hour", 86400: "1 day", 7 * 86400: "7 days", 30 * 86400: "30 days"}
# Binding a lower port takes root, so the suggested command uses one this much higher.
_FIRST_FREE_PORT, _PORT_SHIFT = 1024, 8000


@panel("ports")
def port_list(request: PageRequest, session: Session) -> Panel:
    """Share links can be revoked even while the sandbox doesn't answer."""
    context: dict[str, Any] = {
        "links": share_links_of(session),
        "only_local": origins.is_local() and not _is_on_this_machine(request),
    }
    try:
        context["ports"] = list_ports(session)
    except SpaceError as error:
        context["error"] = error
    return "ports/list.html", context


def _is_on_this_machine(request: PageRequest) -> bool:
    return request.get_host().rsplit(":", 1)[0] in ("localhost", "127.0.0.1", "[::1]")


@page("GET")
def open_preview(request: PageRequest, id: UUID, port: int) -> HttpResponse:
    preview = Preview(access_session(request.member, id, need=Right.READ).pk, check_port(port))
    sign_in = request.session.session_key or ""
    url = issue_ticket(request.member, sign_in, preview, request.GET.get("path", "/"))
    return HttpResponseRedirect(url, headers={"Referrer-Policy": "no-referrer"})


@page("GET", "POST")
def share(request: PageRequest, id: UUID, port: int) -> HttpResponse:
    session = access_session(request.member, id, need=Right.WORK)
    check_port(port)
    if request.method == "GET":
        context = {"port": port, "lifetimes": _LIFETIMES, "usual": SHARE_SECONDS}
        return render(request, "ports/share.html", context)
    given = {name: request.POST[name] for name in ("name", "expires_in", "read_only") if name in request.POST}
    fields = validated(ShareLinkSerializer, {"port": port, **given})
    link, token = create_share_link(request.member, session, **fields)
    response = render(request, "ports/shared.html", {"link": link, "url": share_url(link, token)})
    response["HX-Trigger"] = "tick"
    return response


@page("GET", "POST")
def revoke(request: PageRequest, id: UUID, link_id: UUID) -> HttpResponse:
    link = access_share_link(access_session(request.member, id, need=Right.WORK), link_id)
    if request.method == "GET":
        return render(request, "ports/revoke.html", {"link": link})
    revoke_share_link(link)
    return done("Link revoked.")


@page("GET")
def forward(request: PageRequest, id: UUID, port: int) -> HttpResponse:
    context = _for_commands(request, id)
    local = port if check_port(port) >= _FIRST_FREE_PORT else port + _PORT_SHIFT
    return render(request, "ports/forward.html", context | {"port": port, "local": local})


@page("GET")
def ssh(request: PageRequest, id: UUID) -> HttpResponse:
    return render(request, "ports/ssh.html", _for_commands(request, id))


def _for_commands(request: PageRequest, id: UUID) -> dict[str, Any]:
    session = access_session(request.member, id, need=Right.WORK)
    return {"short_id": session.pk.hex[:8], "portal_url": settings.SPACE_PUBLIC_URL}
