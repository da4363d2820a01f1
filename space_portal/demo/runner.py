"""Runs the demo once for a data folder, beside the server. One that was cut short is made afresh."""

import threading
from collections.abc import Callable
from functools import partial
from uuid import UUID

from django.conf import settings
from django.urls import reverse

from sandboxes.access import visible_sessions
from sandboxes.actions.sessions import delete_session, update_session
from sandboxes.threads import tidily
from space_portal.data_folder import DataFolder, read_text, write_private
from space_portal.demo import task
from space_portal.demo.driver import FOLDER, Stopped
from tenants.errors import SpaceError
from tenants.models import Member

LABELS = {"demo": "true", "project": FOLDER}
_UNFINISHED = LABELS | {"demo": "unfinished"}
_STARTED = "started"
_LAST_STEP_SECONDS = 10


class Demo:
    def __init__(self, folder: DataFolder, owner: Member, say: Callable[[str], None]) -> None:
        # Empty at first, then `started`, and in the end the id of the session.
        self._progress = folder.path / "demo"
        self._owner = owner
        self._say = say
        self._stopping = threading.Event()
        self._thread = threading.Thread(target=partial(tidily, self._run), name="demo", daemon=True)

    def start(self) -> None:
        self._thread.start()

    def stop(self) -> None:
        self._stopping.set()
        self._thread.join(_LAST_STEP_SECONDS)

    def _run(self) -> None:
        try:
            if read_text(self._progress) in ("", _STARTED):
                self._make()
            self._point_to(UUID(read_text(self._progress)))
        except (Stopped, SpaceError) as error:
            why = "The server is stopping." if self._stopping.is_set() else error
            self._say(f"The demo was not finished. {why} `space up --demo` starts it again.")

    def _make(self) -> None:
        if read_text(self._progress) == _STARTED:
            for session in visible_sessions(self._owner).filter(name__in=(task.NAME, task.FORK_NAME)):
                if session.labels == _UNFINISHED:
                    delete_session(session)
        write_private(self._progress, _STARTED)
        made = task.perform(self._owner, _UNFINISHED, self._stopping, lambda step: self._say(f"Demo: {step}"))
        write_private(self._progress, str(made[0].pk))
        for session in made:
            update_session(session, labels=LABELS)

    def _point_to(self, session_id: UUID) -> None:
        if not visible_sessions(self._owner).filter(pk=session_id).exists():
            self._say(f"The demo has run here before, and was deleted. Remove {self._progress} for another.")
            return
        link = settings.SPACE_PUBLIC_URL + reverse("sandboxes:session", args=[session_id])
        self._say(
            f"The demo is ready. Its timeline:\n\n    {link}\n\n"
            f"To find the edit that broke it, bisect from “{task.GOOD_SNAPSHOT}” with: "
            f"cd {FOLDER} && {task.TEST}"
        )
