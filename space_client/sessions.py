"""Finding a session by what a person calls it."""

import re

from space_client import rest
from space_client.errors import ClientError
from space_client.settings import Settings

_ID = re.compile(r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}")
_START_OF_ID = re.compile(r"[0-9a-f][0-9a-f-]*")
_SEARCHABLE_START = 8
_MOST_SHOWN = 5


def find_session(settings: Settings, given: str) -> str:
    """The id of the one session with that id, name, or start of an id, tried in that order."""
    lower = given.strip().lower()
    if _ID.fullmatch(lower):
        return str(rest.get(settings, f"/sessions/{lower}")["id"])
    too_short_to_search = _START_OF_ID.fullmatch(lower) and len(lower) < _SEARCHABLE_START
    sessions = (
        list(rest.every(settings, "/sessions", q="" if too_short_to_search else given)) if lower else []
    )
    found = (
        [each for each in sessions if each["name"] == given]
        or [each for each in sessions if each["name"].lower() == lower]
        or [each for each in sessions if each["id"].startswith(lower)]
    )
    if not found:
        raise ClientError(f"No session has the name or id {given!r}.")
    if len(found) > 1:
        choices = "".join(f"\n  {each['id']}  {each['name']!r}" for each in found[:_MOST_SHOWN])
        raise ClientError(f"{len(found)} sessions match {given!r}. Give an id:{choices}")
    return str(found[0]["id"])
