"""The hand-over by which a member who is signed in at the portal gets into a preview."""

import secrets
from datetime import timedelta
from urllib.parse import urlencode

from django.db import transaction
from django.utils import timezone

from ports.limits import MAX_PASSES_PER_MEMBER, PASS_SECONDS, TICKET_SECONDS
from ports.models import PreviewPass
from ports.origins import ENTER_PATH, Preview, local_path
from tenants.errors import Unauthenticated
from tenants.models import Member
from tenants.tokens import digest


@transaction.atomic
def issue_ticket(member: Member, sign_in: str, preview: Preview, path: str) -> str:
    """The address at which the browser trades the ticket for a cookie, and is sent on to `path`."""
    ticket = secrets.token_hex(24)
    PreviewPass.objects.create(
        session_id=preview.session_id,
        port=preview.port,
        member=member,
        sign_in=sign_in,
        digest=digest(ticket),
        expires_at=timezone.now() + timedelta(seconds=TICKET_SECONDS),
    )
    oldest = PreviewPass.objects.filter(member=member).order_by("-expires_at")[MAX_PASSES_PER_MEMBER:]
    PreviewPass.objects.filter(pk__in=list(oldest.values_list("pk", flat=True))).delete()
    return f"{preview.origin}{ENTER_PATH}?{urlencode({'ticket': ticket, 'next': local_path(path)})}"


def redeem_ticket(preview: Preview, ticket: str) -> str:
    """Returns the cookie's value."""
    token, now = secrets.token_hex(24), timezone.now()
    unused = PreviewPass.objects.filter(
        digest=digest(ticket),
        session_id=preview.session_id,
        port=preview.port,
        redeemed=False,
        expires_at__gt=now,
    )
    if not unused.update(
        digest=digest(token), redeemed=True, expires_at=now + timedelta(seconds=PASS_SECONDS)
    ):
        raise Unauthenticated(
            "This address works once, for a minute. Open the preview again.", code="expired"
        )
    return token
