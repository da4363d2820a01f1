"""Who may see a preview, and what they may do there."""

import time
from collections.abc import Callable
from dataclasses import dataclass
from enum import Enum
from functools import partial
from uuid import UUID

from django.utils import timezone

from ports import visits
from ports.connections import Waking
from ports.models import PreviewPass, ShareLink
from ports.origins import Preview
from sandboxes.access import access_session
from sandboxes.models import Session
from sandboxes.threads import in_thread
from tenants import audit
from tenants.coordination import hints
from tenants.errors import SpaceError, Unauthenticated
from tenants.key_access import member_for_key
from tenants.models import Member
from tenants.rights import Right
from tenants.standing import still_stands
from tenants.tokens import digest

HINT = "previews"
SHARE_PREFIX = "share_"
TRAFFIC_PREFIX = "traffic_"

# For further kinds of token, by prefix: who holds one for this session, if anyone.
HOLDERS: dict[str, Callable[[str, UUID], Member | None]] = {}

# A page asks for hundreds of files at once, and one look at the database does for them.
_FRESH_SECONDS = 1
_MAX_RECENT = 1000


class Carrier(Enum):
    HEADER = "header"
    COOKIE = "cookie"


@dataclass(frozen=True, repr=False)
class Claim:
    preview: Preview
    token: str
    carrier: Carrier
    address: str


@dataclass(frozen=True)
class Admission:
    session: Session
    actor: audit.Actor
    # Otherwise only GET, HEAD and OPTIONS, and no websockets.
    interactive: bool
    waking: Waking


_recent: dict[Claim, tuple[float, Admission]] = {}


async def admit(claim: Claim) -> Admission:
    """Asked for each request, and again while one stays open."""
    now = time.monotonic()
    until, admission = _recent.get(claim, (0, None))
    if admission is None or until < now:
        admission = await in_thread(partial(_look_up, claim))
        if len(_recent) >= _MAX_RECENT:
            _recent.clear()
        if claim.carrier is Carrier.COOKIE:
            _recent[claim] = now + _FRESH_SECONDS, admission
    return admission


hints.listen(HINT, lambda _: _recent.clear())


def _look_up(claim: Claim) -> Admission:
    if claim.token.startswith(SHARE_PREFIX):
        return _by_share_link(claim)
    member = _member_for_pass(claim) if claim.carrier is Carrier.COOKIE else _member_for_header(claim)
    if member is None:
        raise Unauthenticated("This API key is unknown or revoked.")
    session = access_session(member, claim.preview.session_id, need=Right.READ)
    actor, works = audit.Actor.of(member, claim.address), member.may(Right.WORK)
    _record(claim, session, actor)
    waking = Waking.IF_ASLEEP if claim.token.startswith(TRAFFIC_PREFIX) else Waking.ALWAYS
    return Admission(session, actor, works, waking if works else Waking.NEVER)


def _member_for_header(claim: Claim) -> Member | None:
    for prefix, holder in HOLDERS.items():
        if claim.token.startswith(prefix):
            return holder(claim.token, claim.preview.session_id)
    return member_for_key(claim.token)


def _member_for_pass(claim: Claim) -> Member:
    passes = PreviewPass.objects.filter(redeemed=True, **_matching(claim))
    if found := passes.select_related("member__user", "member__tenant").first():
        found.member.sign_in_key = found.sign_in
        if still_stands(found.member):
            return found.member
    raise Unauthenticated("Your sign-in to this preview has ended. Load the page again.")


def _by_share_link(claim: Claim) -> Admission:
    ended = Unauthenticated(
        "This share link has expired or was revoked. Ask for a new one.", code="link_ended"
    )
    links = ShareLink.objects.filter(**_matching(claim))
    link = links.select_related("created_by__user", "created_by__tenant", "key").first()
    if link is None:
        raise ended
    maker = link.created_by
    maker.key = link.key
    try:
        session = access_session(maker, link.session_id, need=Right.WORK)
    except SpaceError:
        raise ended from None
    if not still_stands(maker):
        raise ended
    actor = audit.Actor("visitor", address=claim.address)
    if _record(claim, session, actor, share_link=link.pk):
        links.update(last_used_at=timezone.now())
    return Admission(session, actor, not link.read_only, Waking.IF_ASLEEP)


def _matching(claim: Claim) -> dict[str, object]:
    return {
        "digest": digest(claim.token),
        "session_id": claim.preview.session_id,
        "port": claim.preview.port,
        "expires_at__gt": timezone.now(),
    }


def _record(claim: Claim, session: Session, actor: audit.Actor, **details: object) -> bool:
    port = claim.preview.port
    return visits.record_once(visits.PREVIEW_SECONDS, actor, session, "preview.opened", port=port, **details)
