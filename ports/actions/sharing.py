"""Share links."""

import secrets
from datetime import timedelta

from django.db import transaction
from django.utils import timezone

from ports import admission
from ports.access import share_links_of
from ports.limits import MAX_SHARE_LINKS, SHARE_SECONDS
from ports.models import ShareLink
from ports.origins import SHARE_PATH, Preview
from sandboxes.models import Session
from tenants import audit
from tenants.coordination import hints
from tenants.errors import Conflict
from tenants.models import Member
from tenants.tokens import digest


@transaction.atomic
def create_share_link(
    member: Member,
    session: Session,
    *,
    port: int,
    name: str = "",
    expires_in: int = SHARE_SECONDS,
    read_only: bool = False,
) -> tuple[ShareLink, str]:
    """Returns its token too, which can't be had again."""
    if share_links_of(session).count() >= MAX_SHARE_LINKS:
        raise Conflict(
            f"A session has at most {MAX_SHARE_LINKS} share links. Revoke one first.", code="share_link_limit"
        )
    token = admission.SHARE_PREFIX + secrets.token_hex(24)
    link = ShareLink.objects.create(
        session=session,
        port=port,
        name=name,
        read_only=read_only,
        digest=digest(token),
        created_by=member,
        key=member.key,
        expires_at=timezone.now() + timedelta(seconds=expires_in),
    )
    details = {"port": port, "read_only": read_only, "expires_at": link.expires_at.isoformat()}
    audit.record(session.tenant_id, "share_link.created", link, session=session.pk, **details)
    return link, token


def share_url(link: ShareLink, token: str) -> str:
    """Browsers send a fragment to no server, so the token is in no proxy's log and no Referer."""
    return f"{Preview(link.session_id, link.port).origin}{SHARE_PATH}#{token}"


@transaction.atomic
def revoke_share_link(link: ShareLink) -> None:
    audit.record(link.session.tenant_id, "share_link.revoked", link, session=link.session_id, port=link.port)
    link.delete()
    transaction.on_commit(lambda: hints.give(admission.HINT))
