"""The session page: its header, and the frame in which any app can show a panel beside the terminal."""

from collections.abc import Callable
from datetime import timedelta
from typing import Any
from uuid import UUID

from django.http import HttpResponse, HttpResponseBase
from django.shortcuts import render
from django.utils import timezone
from rest_framework.exceptions import ValidationError

from sandboxes import links
from sandboxes.access import access_session, events_of
from sandboxes.models import Event, EventKind, PauseReason, Session, State
from sandboxes.pages.capacity import describe_limits
from tenants.access import PageRequest
from tenants.api.exceptions import as_space_error
from tenants.errors import SpaceError
from tenants.models import Member
from tenants.pages.replies import from_htmx, page
from tenants.rights import Right

Panel = tuple[str, dict[str, Any]]

_RECENT_EVENTS = 50
_MOST_NOTICES = 3
# After that, the state that a rewind left is on the timeline like any other.
_UNDO_OFFERED = timedelta(hours=1)


def read_only(member: Member) -> str:
    """Why this member can change nothing, or an empty string."""
    return "" if member.may(Right.WORK) else f"Your role, {member.role}, may only look."


def header(member: Member, session: Session) -> dict[str, Any]:
    events = list(events_of(session)[:_RECENT_EVENTS])
    limits = describe_limits(session.limits, session.enforcement)
    busy = "" if session.state == State.RUNNING else f"Wait: the session is {session.state}."
    cannot_start = read_only(member) or ("Move it to another backend first." if session.must_move else "")
    return {
        "session": session,
        "connected": links.find(session.node_id) is not None,
        "notices": _notices(session, events),
        "last_pause": next((event for event in events if event.snapshot == session.head), None),
        "unenforced": [limit.label for limit in limits if limit.enforcement == "unenforced"],
        "memory_is_seldom_saved": not busy and session.rolling.memory_interval > 2 * session.rolling.interval,
        "read_only": read_only(member),
        "cannot_pause": read_only(member) or busy,
        "cannot_resume": cannot_start,
        "cannot_fork": cannot_start or ("A one-off session can't be forked." if session.one_off else ""),
    }


def _notices(session: Session, events: list[Event]) -> list[Event]:
    """The newest of each kind that still bears on the session. The Details panel has them all."""
    found: dict[tuple[str, str | None], Event] = {}
    for event in events:
        match event.kind:
            case EventKind.LIMIT | EventKind.PROCESSES_LOST | EventKind.FILES_LOST | EventKind.FILES_RESCUED:
                found.setdefault((event.kind, event.limit), event)
            case EventKind.FAILED if session.pause_reason == PauseReason.START_FAILED:
                found.setdefault((event.kind, None), event)
            case EventKind.REWOUND:
                if event.snapshot == session.head or timezone.now() - event.created_at < _UNDO_OFFERED:
                    found[event.kind, None] = event
                break
    return list(found.values())[:_MOST_NOTICES]


def panel(tab: str) -> Callable[[Callable[..., Panel]], Callable[..., HttpResponseBase]]:
    """For a view of `(request, session)`. Its address, opened by itself, gives the page that loads it."""

    def decorate(view: Callable[..., Panel]) -> Callable[..., HttpResponseBase]:
        @page("GET")
        def framed(request: PageRequest, /, id: UUID, **parts: Any) -> HttpResponse:
            session = access_session(request.member, id, need=Right.READ)
            if not from_htmx(request):
                return render(request, "sandboxes/session.html", header(request.member, session))
            shared = {"tab": tab, "session": session, "read_only": read_only(request.member)}
            try:
                template, context = view(request, session, **parts)
            except (SpaceError, ValidationError) as failure:
                return _failed(request, as_space_error(failure), shared)
            return render(request, template, shared | context)

        return framed

    return decorate


def _failed(request: PageRequest, error: SpaceError | None, context: dict[str, Any]) -> HttpResponse:
    assert error is not None
    if error.code == "paused":
        return render(request, "sandboxes/panel_paused.html", context)
    response = render(request, "sandboxes/panel_error.html", context | {"error": error}, status=error.status)
    response["HX-Reswap"] = "innerHTML"
    return response
