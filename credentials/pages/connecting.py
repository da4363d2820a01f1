"""To an OAuth provider and back."""

from uuid import UUID

from django.conf import settings
from django.http import HttpResponse
from django.shortcuts import redirect, render
from django.urls import reverse

from credentials.access import access_credential
from credentials.actions import connecting
from tenants.access import PageRequest
from tenants.errors import SpaceError
from tenants.pages.replies import done, go_to, page
from tenants.rights import Right

_NOTICE_KEY = "credential_notice"


def redirect_uri(request: PageRequest) -> str:
    """On this machine `localhost` and 127.0.0.1 both work, and the cookie is only on the one in use."""
    path = reverse("credentials:callback")
    return (
        settings.SPACE_PUBLIC_URL + path if settings.SPACE_BEHIND_PROXY else request.build_absolute_uri(path)
    )


def take_notice(request: PageRequest) -> object:
    return request.session.pop(_NOTICE_KEY, None)


@page("POST")
def connect(request: PageRequest, id: UUID) -> HttpResponse:
    credential = access_credential(request.member, id, need=Right.MANAGE)
    # A form's redirect to another site would break the policy's form-action.
    return go_to(connecting.begin(request.member, credential, request.session, redirect_uri(request)))


@page("GET")
def callback(request: PageRequest) -> HttpResponse:
    """Always redirects, so that the code does not stay in the address bar."""
    request.member.require(Right.MANAGE)
    answer = {name: request.GET.get(name, "") for name in request.GET}
    onward = reverse("credentials:list")
    try:
        attempt = connecting.take_attempt(request.session, answer.get("state", ""))
        credential = access_credential(request.member, UUID(attempt.credential), need=Right.MANAGE)
        onward = reverse("credentials:detail", args=[credential.pk])
        connecting.finish(request.member, credential, attempt, answer)
        request.session[_NOTICE_KEY] = {"tone": "good", "text": "Connected."}
    except SpaceError as error:
        request.session[_NOTICE_KEY] = {"tone": "bad", "text": f"The sign-in failed. {error.message}"}
    return redirect(onward)


@page("GET", "POST")
def disconnect(request: PageRequest, id: UUID) -> HttpResponse:
    credential = access_credential(request.member, id, need=Right.MANAGE)
    if request.method == "GET":
        return render(request, "credentials/disconnect.html", {"credential": credential})
    connecting.disconnect(request.member, credential)
    return done("Disconnected.")
