"""Signing in and out. Nobody is signed in by password until they have passed their second step too."""

import time
from contextlib import nullcontext
from typing import Any
from uuid import UUID

from django.contrib import auth
from django.db import transaction
from django.http import HttpRequest

from tenants import audit
from tenants.access import TENANT_SESSION_KEY, access_membership, reachable_memberships, signed_in_user
from tenants.actions.accounts import end_sign_ins, record_everywhere
from tenants.errors import Invalid, Unauthenticated
from tenants.identity import attempts, authenticators
from tenants.identity.proofs import Proofs
from tenants.models import Member, User, normal_email

MAX_SECONDS_FOR_CODE = 600
# The invitation that this browser has opened. It is the one thing that outlasts a new sign-in.
INVITATION_SESSION_KEY = "invitation"
_HALFWAY = "halfway"


def sign_in(request: HttpRequest, email: str, password: str) -> User:
    email = normal_email(email)
    attempt = attempts.PASSWORDS.count(request, email)
    accounts = list(User.objects.filter(email=email)) if email.isprintable() else []
    user = auth.authenticate(request, email=email if email.isprintable() else "", password=password)
    if not isinstance(user, User):
        # Anyone can make an account with a stranger's address, and must not learn from it where they are.
        with audit.acting_as(audit.Actor("visitor")) if len(accounts) > 1 else nullcontext():
            for account in accounts:
                record_everywhere(account, "user.sign_in_failed", step="password")
        raise Invalid("The email address or the password is wrong.", code="wrong_password")
    # Or the holder of one account could go on guessing at another with the same address.
    if len(accounts) == 1:
        attempts.forgive(attempt)
    else:
        attempt.delete()
    start_sign_in(request, user)
    return user


def start_sign_in(request: HttpRequest, user: User, method: str = "password") -> None:
    """For a user who has just given their password, or set it by a link."""
    start_afresh(request)
    if authenticators.app_of(user):
        request.session[_HALFWAY] = [str(user.pk), user.get_session_auth_hash(), method, time.time()]
    else:
        admit(request, user, method=method)


def start_afresh(request: HttpRequest) -> None:
    """No proof of an earlier sign-in may pass to the next."""
    invitation = request.session.get(INVITATION_SESSION_KEY)
    auth.logout(request)
    if invitation:
        request.session[INVITATION_SESSION_KEY] = invitation


def admit(request: HttpRequest, user: User, **details: Any) -> None:
    auth.login(request, user)
    audit.identify(user)
    _record(request, user, "user.signed_in", **details)


def halfway_user(request: HttpRequest) -> User | None:
    """Who has given their password in this browser, and still owes a code."""
    user_id, password_then, _, at = request.session.get(_HALFWAY, (None, "", "", 0))
    if time.time() - at > MAX_SECONDS_FOR_CODE:
        return None
    user = User.objects.filter(pk=user_id, is_active=True).first()
    return user if user and user.get_session_auth_hash() == password_then else None


def enter_code(request: HttpRequest, code: str) -> None:
    """Completes a sign-in, or adds the second step to one that began without it."""
    halfway = halfway_user(request)
    if (user := halfway or signed_in_user(request)) is None:
        raise Unauthenticated("That took too long. Sign in again.")
    proofs = Proofs(request.session)
    # Counted apart, or one tenant's provider could use up the attempts that open the others.
    attempt = attempts.CODES.count(request, f"{user.pk} {proofs.only_tenant}")
    app = authenticators.app_of(user)
    if app is None or (second_step := authenticators.use_code(user, code)) is None:
        _record(request, user, "user.sign_in_failed", step="code")
        raise Invalid("This code is wrong, or was already used.", code="wrong_code", field="code")
    attempts.forgive(attempt)
    if halfway:
        admit(request, user, method=request.session.pop(_HALFWAY)[2], second_step=second_step)
    else:
        audit.identify(user)
        _record(request, user, "user.second_step_passed", second_step=second_step)
    proofs.add_mfa(app)


def sign_out(request: HttpRequest) -> None:
    if user := signed_in_user(request):
        audit.identify(user)
        _record(request, user, "user.signed_out")
    auth.logout(request)


@transaction.atomic
def sign_out_everywhere(request: HttpRequest, user: User) -> None:
    Proofs(request.session).require_whole(user)
    end_sign_ins(user)
    record_everywhere(user, "user.signed_out", everywhere=True)
    auth.logout(request)


def switch_tenant(request: HttpRequest, user: User, tenant_id: UUID) -> Member:
    chosen = access_membership(request, user, tenant_id)
    request.session[TENANT_SESSION_KEY] = str(chosen.tenant_id)
    return chosen


@transaction.atomic
def _record(request: HttpRequest, user: User, action: str, **details: Any) -> None:
    """In each tenant that this sign-in can reach."""
    for member in reachable_memberships(request, user).order_by("tenant_id"):
        audit.record(member.tenant_id, action, user, **details)
