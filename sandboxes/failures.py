"""Turns what went wrong on a node or in a guest into what the caller is told."""

from sandboxes.links import NODE_AWAY
from sandboxes.models import PauseReason, Session, State
from sandboxes.text import sentence
from space_runtime.wire import WireError
from tenants.errors import Conflict, SpaceError, Unavailable

RETRY_SECONDS = 2

_STATUS = {
    "invalid": 400,
    "is_a_folder": 400,
    "not_a_folder": 400,
    "forbidden": 403,
    "not_found": 404,
    "exists": 409,
    "disk_limit": 409,
    "process_limit": 409,
    "background_limit": 409,
    "terminal_limit": 409,
    "context_limit": 409,
    "context_busy": 409,
    "sandbox_died": 409,
    "too_large": 413,
    "too_many_streams": 429,
    "start_failed": 503,
    "store_error": 503,
    "unresponsive": 504,
}
_CUT_SHORT = ("interrupted", "cancelled", "closed", "not_running", "unknown_session", "stale_epoch")


def interrupted(why: str) -> Conflict:
    return Conflict(f"The call was cut short. {why}", code="interrupted")


def deleted_meanwhile() -> Conflict:
    return interrupted("The session was deleted.")


def foreign_memory(holder: str, saved_on: str, backend: str) -> str:
    return (
        f"The {holder}'s memory was saved on the {saved_on} backend and can't be loaded on {backend}, "
        "so only its files came back."
    )


def explain(error: WireError, session: Session, *, safe_to_repeat: bool = True) -> SpaceError:
    if error.code == NODE_AWAY:
        if safe_to_repeat:
            return Unavailable(error.message, code=NODE_AWAY, retry_after=RETRY_SECONDS)
        return interrupted("The link to the session's node was lost. The work may have been done in part.")
    if error.code in (*_CUT_SHORT, "sandbox_died"):
        now = Session.objects.filter(pk=session.pk).values_list("state", "pause_reason").first()
        if now is None:
            return deleted_meanwhile()
        if error.code in _CUT_SHORT:
            state, reason = now
            if reason and state in (State.PAUSING, State.PAUSED):
                return interrupted(PauseReason(reason).label.replace("It was", "The session was"))
            return interrupted("The session was paused or rewound.")
    return explain_code(error.code, error.message)


def explain_code(code: str, message: str) -> SpaceError:
    """A guest can send any code; only those that are documented reach the caller."""
    if code in _STATUS:
        return SpaceError(sentence(message), code=code, status=_STATUS[code])
    return SpaceError(sentence(message), code="sandbox_error", status=502)
