"""The one place where a port's number or a share link's id from outside is checked."""

from uuid import UUID

from django.db.models import QuerySet
from django.utils import timezone

from ports.limits import MAX_PORT
from ports.models import ShareLink
from sandboxes.models import Session
from tenants.errors import NotFound


def check_port(port: int) -> int:
    if not 1 <= port <= MAX_PORT:
        raise NotFound(f"No such port. They run from 1 to {MAX_PORT}.")
    return port


def share_links_of(session: Session) -> QuerySet[ShareLink]:
    """Those that have not expired, newest first."""
    links = ShareLink.objects.filter(session=session, expires_at__gt=timezone.now(), key__revoked_at=None)
    return links.select_related("created_by__user").order_by("-created_at", "-pk")


def access_share_link(session: Session, link_id: UUID) -> ShareLink:
    link = share_links_of(session).filter(pk=link_id).first()
    if link is None:
        raise NotFound("No such share link.")
    return link
