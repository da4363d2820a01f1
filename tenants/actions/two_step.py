"""Turning two-step sign-in on and off."""

from django.db import transaction
from django.http import HttpRequest

from tenants.actions.accounts import end_sign_ins, record_everywhere
from tenants.actions.passwords import confirm_password
from tenants.errors import Conflict, Invalid
from tenants.identity import authenticators
from tenants.identity.proofs import Proofs
from tenants.identity.sealing import seal, unseal
from tenants.models import User

_OFFERED = "totp.offered"


def offered_secret(request: HttpRequest, user: User) -> str:
    """The same until it is confirmed, so that reloading the page doesn't spoil what was scanned."""
    Proofs(request.session).require_whole(user)
    if _OFFERED not in request.session:
        request.session[_OFFERED] = seal(authenticators.new_secret(), _OFFERED)
    return unseal(request.session[_OFFERED], _OFFERED)


def turn_on(request: HttpRequest, user: User, code: str, password: str = "") -> list[str]:
    """Replaces any earlier app, and signs every other browser out. Returns the recovery codes."""
    confirm_password(request, user, password)
    secret = offered_secret(request, user)
    if (step := authenticators.time_step_of(secret, code)) is None:
        message = "This code is wrong. Enter the one that the app shows now, and check your phone's clock."
        raise Invalid(message, code="wrong_code", field="code")
    with transaction.atomic():
        replaced = authenticators.app_of(user) is not None
        Proofs(request.session).add_mfa(authenticators.enrol(user, secret, step))
        del request.session[_OFFERED]
        end_sign_ins(user, but=request)
        record_everywhere(user, "user.two_step_enabled", replaced=replaced)
        return authenticators.new_recovery_codes(user)


def why_it_stays_on(user: User) -> str:
    strict = user.memberships.filter(tenant__sign_in_rules__require_mfa=True)
    return "A tenant of yours requires two-step sign-in." if strict.exists() else ""


def turn_off(request: HttpRequest, user: User, password: str = "") -> None:
    confirm_password(request, user, password)
    with transaction.atomic():
        _require_on(user)
        if reason := why_it_stays_on(user):
            raise Conflict(reason, code="mfa_required")
        authenticators.remove_all(user)
        record_everywhere(user, "user.two_step_disabled")


def renew_recovery_codes(request: HttpRequest, user: User, password: str = "") -> list[str]:
    confirm_password(request, user, password)
    with transaction.atomic():
        _require_on(user)
        record_everywhere(user, "user.recovery_codes_renewed")
        return authenticators.new_recovery_codes(user)


def _require_on(user: User) -> None:
    if authenticators.app_of(user) is None:
        raise Conflict("Two-step sign-in is off.", code="two_step_off")
