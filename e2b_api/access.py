"""The one place where an id, a token or a signature from outside becomes a sandbox, and whose it is."""

import base64
import hashlib
import hmac
import re
from contextlib import suppress
from functools import lru_cache
from uuid import UUID

from django.db.models import Q, QuerySet
from django.utils.crypto import salted_hmac

from e2b_api.models import PAUSED, KeptSnapshot, Sandbox, Secret, Ticket
from ports.admission import TRAFFIC_PREFIX
from sandboxes.access import access_session, visible_sessions
from sandboxes.templates import visible_templates
from tenants.errors import NotFound
from tenants.key_access import member_of_key
from tenants.models import Member
from tenants.rights import Right

ENVD_PREFIX = "envd_"

_SIGNATURE = re.compile(r"v1_[A-Za-z0-9+/]{43}")
_MAX_TAIL = 21


def as_id(text: str) -> UUID | None:
    with suppress(ValueError):
        return UUID(text)
    return None


def visible_sandboxes(member: Member) -> QuerySet[Sandbox]:
    """Not the other sessions: code that lists and kills all its sandboxes must not take those."""
    return Sandbox.objects.filter(session__in=visible_sessions(member)).select_related("session")


def access_sandbox(member: Member, sandbox_id: str | UUID, *, need: Right) -> Sandbox:
    sandbox = visible_sandboxes(member).filter(pk=as_id(str(sandbox_id))).first()
    if sandbox is None:
        raise NotFound("The sandbox was not found.")
    sandbox.session = access_session(member, sandbox.pk, need=need)
    return sandbox


def visible_snapshots(member: Member) -> QuerySet[KeptSnapshot]:
    found = KeptSnapshot.objects.filter(template__in=visible_templates(member))
    return found.select_related("template__tenant").order_by("-template__created_at")


def find_snapshot(member: Member, given: str) -> KeptSnapshot | None:
    """By its id, or the newest of that name."""
    return visible_snapshots(member).filter(Q(pk=as_id(given)) | Q(name=given)).first() if given else None


def visible_secrets(member: Member) -> QuerySet[Secret]:
    member.require(Right.SEE)
    return Secret.objects.filter(tenant_id=member.tenant_id).select_related("tenant")


def access_secret(member: Member, given: str) -> Secret:
    if secret := visible_secrets(member).filter(Q(pk=as_id(given)) | Q(name=given)).first():
        return secret
    raise NotFound("The secret was not found.")


@lru_cache(50_000)
def token(ticket_id: UUID, prefix: str) -> str:
    return (
        prefix + ticket_id.hex + salted_hmac(f"e2b {prefix}", ticket_id.bytes, algorithm="sha256").hexdigest()
    )


def ticket_id_in(given: str, prefix: str) -> UUID | None:
    """If the token is real. Its ticket may have gone with its sandbox."""
    ticket_id = as_id(given.removeprefix(prefix)[:32])
    real = ticket_id and hmac.compare_digest(
        token(ticket_id, prefix).encode(), given.encode(errors="replace")
    )
    return ticket_id if real else None


def signer_of(signature: str, head: str, tail: str, sandbox_id: UUID | None) -> Ticket | None:
    """A token signs by standing between `head` and `tail`. A signed URL need not name its sandbox."""
    if not _SIGNATURE.fullmatch(signature) or not (tail.isascii() and len(tail) <= _MAX_TAIL):
        return None
    wanted, begun = (
        base64.b64decode(f"{signature[3:]}="),
        hashlib.sha256(head.encode(errors="surrogateescape")),
    )
    tickets = Ticket.objects.filter(sandbox__in=Sandbox.objects.filter(~PAUSED | Q(auto_resume=True)))
    for pk in (tickets.filter(sandbox=sandbox_id) if sandbox_id else tickets).values_list("pk", flat=True):
        (digest := begun.copy()).update((token(pk, ENVD_PREFIX) + tail).encode())
        if hmac.compare_digest(digest.digest(), wanted):
            return Ticket.objects.filter(pk=pk).first()
    return None


def traffic_holder(given: str, session_id: UUID) -> Member | None:
    ticket_id = ticket_id_in(given, TRAFFIC_PREFIX)
    ticket = Ticket.objects.filter(pk=ticket_id, sandbox=session_id).first() if ticket_id else None
    return member_of_key(ticket.key_id) if ticket else None
