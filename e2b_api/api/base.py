"""What all these routes share: who is calling, and errors in E2B's shape."""

from collections.abc import Callable
from typing import Any
from uuid import UUID

from django.http import HttpRequest, HttpResponse
from rest_framework.authentication import BaseAuthentication
from rest_framework.request import Request
from rest_framework.views import APIView

from e2b_api import access
from e2b_api.actions.sandboxes import connect
from e2b_api.models import Sandbox, Ticket
from e2b_api.routing import HOST_NAMES
from tenants import request_rate
from tenants.access import bearer_token
from tenants.api.authentication import ApiRequest, admit
from tenants.api.exceptions import as_space_error
from tenants.api.formats import encode_json
from tenants.errors import Invalid, NotFound, SpaceError, Unauthenticated
from tenants.key_access import member_for_key, member_of_key
from tenants.models import Member, User
from tenants.rights import Right
from tenants.session_keys import ClosedToSessionKey

_STATUSES = {"disk_limit": 507}


class Gone(SpaceError):
    """The SDKs look for this status and these words."""

    status, code = 502, "gone"

    def __init__(self) -> None:
        super().__init__("The sandbox was not found: it is paused, was killed or reached its end of life.")


def json_reply(data: Any, status: int = 200, headers: dict[str, str] | None = None) -> HttpResponse:
    response = HttpResponse(encode_json(data), "application/json", status, headers=headers)
    vars(response)["_has_been_logged"] = True
    return response


def error_reply(error: SpaceError) -> HttpResponse:
    status = _STATUSES.get(error.code, error.status)
    # An SDK would repeat a 502 or 504, and so perhaps the work.
    repeat = {"Should-Retry": "true" if "Retry-After" in error.headers else "false"}
    return json_reply({"code": status, "message": error.message}, status, error.headers | repeat)


def not_served(request: HttpRequest, exception: Exception | None = None) -> HttpResponse:
    what = "this call"
    if "/volumes" in request.path:
        what = "volumes. Use a snapshot or a template"
    elif "templates" in request.path:
        what = "E2B's template builds. Make a template on its Templates page, and use its name"
    return error_reply(SpaceError(f"Space Portal doesn't serve {what}.", status=501))


def malformed(request: HttpRequest, exception: Exception) -> HttpResponse:
    return error_reply(Invalid("The request is malformed, or the portal doesn't answer to its host name."))


def failed(request: HttpRequest) -> HttpResponse:
    return error_reply(SpaceError("The portal failed. Its log has the details."))


class _ByApiKey(BaseAuthentication):
    def authenticate(self, request: Request) -> tuple[User, Member]:
        given = request.headers.get("X-API-Key") or bearer_token(request.headers.get("Authorization", ""))
        if not given or (member := member_for_key(given)) is None:
            raise Unauthenticated("This API key is missing, unknown, expired or revoked.")
        view = request.parser_context["view"]
        request_rate.count_call(member.tenant, request.method or "", view.counts_as)
        if member.only_session:
            raise ClosedToSessionKey
        return admit(request, member)


class E2bView(APIView):
    authentication_classes: Any = [_ByApiKey]
    # The REST route whose exemption from the request quota it shares.
    counts_as = ""

    def refuse(self, error: SpaceError) -> HttpResponse:
        return error_reply(error)

    def http_method_not_allowed(self, request: HttpRequest, *args: Any, **options: Any) -> Any:
        return not_served(request)

    def get_exception_handler(self) -> Callable[..., Any]:
        return lambda exception, _: (error := as_space_error(exception)) and self.refuse(error)


class _ByTicket(BaseAuthentication):
    def authenticate(self, request: Request) -> tuple[User, Member]:
        view: InsideView = request.parser_context["view"]
        named = getattr(request, "scope", {}).get(HOST_NAMES) or access.as_id(
            request.headers.get("E2b-Sandbox-Id", "")
        )
        ticket = view.ticket(request, named)
        member = member_of_key(ticket.key_id) if ticket and named in (None, ticket.sandbox_id) else None
        if ticket is None or member is None:
            raise Unauthenticated("The access token is missing or wrong, or its API key has ended.")
        request_rate.count_call(member.tenant, request.method or "", "")
        view.sandbox_id = ticket.sandbox_id
        return admit(request, member)


class InsideView(E2bView):
    """What E2B serves from inside a sandbox. Its token acts as the API key that it was given to."""

    authentication_classes = [_ByTicket]
    sandbox_id: UUID

    def ticket(self, request: Request, named: UUID | None) -> Ticket | None:
        return self.ticket_in(request, "X-Access-Token", access.ENVD_PREFIX)

    def ticket_in(self, request: Request, header: str, prefix: str) -> Ticket | None:
        if (ticket_id := access.ticket_id_in(request.headers.get(header, ""), prefix)) is None:
            return None
        if ticket := Ticket.objects.filter(pk=ticket_id).first():
            return ticket
        raise Gone

    def running(self, request: ApiRequest, need: Right = Right.WORK, *, wake: bool = True) -> Sandbox:
        try:
            sandbox = access.access_sandbox(request.member, self.sandbox_id, need=need)
        except NotFound:
            raise Gone from None
        if sandbox.paused or sandbox.overdue:
            if not (wake and sandbox.auto_resume and request.member.may(Right.WORK)):
                raise Gone
            connect(sandbox, sandbox.seconds)
        return sandbox
