from django.http import HttpRequest, HttpResponse, JsonResponse
from django.shortcuts import redirect, render
from django.utils.http import url_has_allowed_host_and_scheme
from django.views.decorators.debug import sensitive_post_parameters
from django.views.decorators.http import require_http_methods, require_POST

from tenants.access import member_for_cookie
from tenants.actions import passwords
from tenants.actions import sign_in as actions
from tenants.errors import SpaceError

HOME = "/app/"


def _refuse(request: HttpRequest, template: str, error: SpaceError) -> HttpResponse:
    response = render(request, template, {"error": error}, status=error.status)
    for name, value in error.headers.items():
        response[name] = value
    return response


@sensitive_post_parameters()
@require_http_methods(["GET", "HEAD", "POST"])
def sign_in(request: HttpRequest) -> HttpResponse:
    if request.method == "POST":
        try:
            actions.sign_in(request, request.POST.get("email", ""), request.POST.get("password", ""))
        except SpaceError as error:
            return _refuse(request, "tenants/sign_in.html", error)
    elif member_for_cookie(request) is None:
        return render(request, "tenants/sign_in.html")
    wanted = request.GET.get("next", "")
    ours = wanted.startswith("/") and wanted.isprintable() and url_has_allowed_host_and_scheme(wanted, None)
    return redirect(wanted if ours else HOME)


@require_POST
def sign_out(request: HttpRequest) -> HttpResponse:
    actions.sign_out(request)
    return redirect("tenants:sign_in")


@sensitive_post_parameters()
@require_http_methods(["GET", "HEAD", "POST"])
def set_password(request: HttpRequest) -> HttpResponse:
    if request.method != "POST":
        return render(request, "tenants/set_password.html")
    try:
        user = passwords.set_password(
            *(request.POST.get(name, "") for name in ("token", "email", "password"))
        )
    except SpaceError as error:
        return _refuse(request, "tenants/set_password.html", error)
    actions.start_sign_in(request, user)
    return redirect(HOME)


@sensitive_post_parameters()
@require_POST
def check_link(request: HttpRequest) -> HttpResponse:
    """Lets the page say that a link is spent before anyone has thought up a password."""
    return JsonResponse({"email": passwords.user_for_password_link(request.POST.get("token", "")).email})
