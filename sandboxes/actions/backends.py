"""Moving a session to another backend, with its files."""

from contextlib import suppress
from copy import copy

from sandboxes import lifecycle, narration, settling
from sandboxes.fleet import offers, placement
from sandboxes.models import PauseReason, Session, State
from space_runtime.wire import WireError
from tenants import keys
from tenants.errors import SpaceError
from tenants.isolation import meets


def move_session(
    session: Session, *, backend: str | None = None, minimum_isolation: str | None = None
) -> None:
    """Leaves it running there, even if it was paused. One that has what is asked for is left alone."""
    with lifecycle.exclusively(session):
        lifecycle.refuse_during_shutdown()
        keys.require(session.tenant)
        lifecycle.forget_if_lost(session)
        placement.wait_for_a_node(session)
        settling.settle_unless_paused(session)
        if (route := _route(session, backend, minimum_isolation)) is None:
            return
        there = copy(session)
        there.backend, there.level = route.backend, route.level
        placement.choose(there)  # Before it is paused in vain.
        if was_running := session.state == State.RUNNING:
            lifecycle.pause(session, PauseReason.SWITCHING)
        try:
            lifecycle.switch(session, route)
        except (SpaceError, WireError) as error:
            if session.state != State.PAUSED:
                raise
            if was_running:
                # If this fails too, its events say so, and it waits with all that was saved.
                with suppress(SpaceError, WireError):
                    lifecycle.resume(session)
            if isinstance(error, SpaceError):
                raise
            raise WireError(error.code, narration.stayed(session, route.backend, error.message)) from None


def _route(session: Session, backend: str | None, minimum_isolation: str | None) -> offers.Route | None:
    strong_enough = not session.must_move and meets(session.level, minimum_isolation or session.level)
    if strong_enough and not backend:
        return None
    route = offers.route(
        session.tenant, backend=backend, minimum_isolation=minimum_isolation, labels=session.node_labels
    )
    return None if route == offers.Route(session.backend, session.level) else route
