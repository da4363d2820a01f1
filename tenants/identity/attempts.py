"""Limits on guessing and on mail. They are counted in the database, so they hold across processes."""

import ipaddress
import math
from dataclasses import dataclass
from datetime import timedelta

from django.db import transaction
from django.http import HttpRequest
from django.utils import timezone
from django.utils.crypto import salted_hmac

from tenants.client_address import client_address
from tenants.errors import RateLimited
from tenants.models import SignInAttempt

ATTEMPT_WINDOW = timedelta(minutes=15)


@dataclass(frozen=True)
class Limit:
    """Attempts within the window. The tightest counts the pair, so one stranger can't lock a user out."""

    kind: str
    what: str
    per_pair: int
    per_address: int
    per_subject: int

    @transaction.atomic
    def count(self, request: HttpRequest, subject: str) -> SignInAttempt:
        """Call it before the check, so that parallel guesses can't slip under the limit."""
        digest = salted_hmac("sign-in", subject.encode(errors="replace"), algorithm="sha256").hexdigest()
        address, now = _network_of(request), timezone.now()
        recent = SignInAttempt.objects.filter(kind=self.kind, at__gt=now - ATTEMPT_WINDOW).order_by("-at")
        for attempts, limit in (
            (recent.filter(subject_digest=digest, address=address), self.per_pair),
            (recent.filter(address=address), self.per_address),
            (recent.filter(subject_digest=digest), self.per_subject),
        ):
            for oldest in attempts[limit - 1 : limit]:
                wait = math.ceil((oldest.at + ATTEMPT_WINDOW - now).total_seconds())
                message = f"Too many {self.what}. Try again in {math.ceil(wait / 60)} min."
                raise RateLimited(message, retry_after=wait)
        return SignInAttempt.objects.create(kind=self.kind, subject_digest=digest, address=address)


PASSWORDS = Limit("password", "failed sign-ins", per_pair=10, per_address=50, per_subject=100)
CODES = Limit("code", "wrong codes", per_pair=6, per_address=50, per_subject=6)
RESETS = Limit("reset", "requests for a reset", per_pair=3, per_address=20, per_subject=5)
SSO_RETURNS = Limit("sso", "failed single sign-ons", per_pair=30, per_address=50, per_subject=1000)
INVITATION_MAILS = Limit("invitation", "invitations by mail", per_pair=100, per_address=200, per_subject=100)


def forgive(attempt: SignInAttempt) -> None:
    """It succeeded, so the failures before it were the same person's slips."""
    SignInAttempt.objects.filter(
        kind=attempt.kind, subject_digest=attempt.subject_digest, address=attempt.address
    ).delete()


def _network_of(request: HttpRequest) -> str:
    found = client_address(request.META.get("REMOTE_ADDR", ""), request.headers.get("X-Forwarded-For"))
    if not found:
        return "unknown"
    # One IPv6 customer has a whole /64.
    return str(ipaddress.ip_network((found, 64 if ":" in found else 32), strict=False))
