"""Signing in and out, with a limit on guessing."""

import ipaddress
import math
from datetime import timedelta
from uuid import UUID

from django.contrib import auth
from django.db import transaction
from django.http import HttpRequest
from django.utils import timezone
from django.utils.crypto import salted_hmac

from tenants.access import TENANT_SESSION_KEY, access_membership
from tenants.client_address import client_address
from tenants.errors import Invalid, RateLimited
from tenants.models import Member, SignInAttempt, User, normal_email

ATTEMPT_WINDOW = timedelta(minutes=15)
# The tightest limit counts the pair, so one stranger can't lock the real user out.
MAX_PER_EMAIL_AND_ADDRESS = 10
MAX_PER_ADDRESS = 50
MAX_PER_EMAIL = 100


def sign_in(request: HttpRequest, email: str, password: str) -> User:
    email = normal_email(email)
    email_digest = salted_hmac("sign-in", email.encode(errors="replace"), algorithm="sha256").hexdigest()
    address = _client_address(request)
    _count_attempt(email_digest, address)
    user = auth.authenticate(request, username=email, password=password) if email.isprintable() else None
    if not isinstance(user, User):
        raise Invalid("The email address or the password is wrong.", code="wrong_password")
    SignInAttempt.objects.filter(email_digest=email_digest, address=address).delete()
    start_sign_in(request, user)
    return user


def start_sign_in(request: HttpRequest, user: User) -> None:
    """For a user who has just proved who they are, by password or by link."""
    auth.login(request, user)


def sign_out(request: HttpRequest) -> None:
    auth.logout(request)


def switch_tenant(request: HttpRequest, member: Member, tenant_id: UUID) -> Member:
    chosen = access_membership(member.user, tenant_id)
    request.session[TENANT_SESSION_KEY] = str(chosen.tenant_id)
    return chosen


@transaction.atomic
def _count_attempt(email_digest: str, address: str) -> None:
    """Counts before the password is checked, so parallel guesses can't slip under the limit."""
    now = timezone.now()
    recent = SignInAttempt.objects.filter(at__gt=now - ATTEMPT_WINDOW).order_by("-at")
    for attempts, limit in (
        (recent.filter(email_digest=email_digest, address=address), MAX_PER_EMAIL_AND_ADDRESS),
        (recent.filter(address=address), MAX_PER_ADDRESS),
        (recent.filter(email_digest=email_digest), MAX_PER_EMAIL),
    ):
        for oldest in attempts[limit - 1 : limit]:
            wait = math.ceil((oldest.at + ATTEMPT_WINDOW - now).total_seconds())
            raise RateLimited(
                f"Too many failed sign-ins. Try again in {math.ceil(wait / 60)} min.", retry_after=wait
            )
    SignInAttempt.objects.create(email_digest=email_digest, address=address)


def _client_address(request: HttpRequest) -> str:
    found = client_address(request.META.get("REMOTE_ADDR", ""), request.headers.get("X-Forwarded-For"))
    if not found:
        return "unknown"
    # One IPv6 customer has a whole /64.
    return str(ipaddress.ip_network((found, 64 if ":" in found else 32), strict=False))
