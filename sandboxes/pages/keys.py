from uuid import UUID

from django.http import HttpResponse
from django.shortcuts import render

from sandboxes.access import access_session
from sandboxes.actions.keys import create_session_key
from sandboxes.api.keys import SessionKeyWishSerializer
from tenants.access import PageRequest
from tenants.api.serializers import validated
from tenants.pages.api_keys import key_created, wish_in
from tenants.pages.replies import page
from tenants.rights import Right


@page("GET", "POST")
def create(request: PageRequest, id: UUID) -> HttpResponse:
    session = access_session(request.member, id, need=Right.SEE)
    if request.method == "GET":
        context = {"session": session, "may_work": request.member.may(Right.WORK)}
        return render(request, "sandboxes/key_create.html", context)
    wish = validated(SessionKeyWishSerializer, wish_in(request))
    return key_created(request, *create_session_key(request.member, session, **wish))
