"""Finding things by what a person calls them."""

import argparse
import re
from collections.abc import Iterable
from itertools import islice
from typing import TypeVar

from space_client.client import Client
from space_client.errors import ClientError
from space_client.results import Credential, SessionInfo, Snapshot, Template
from space_client.session import Session

T = TypeVar("T", SessionInfo, Snapshot, Credential, Template)

_ID = re.compile(r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}")
_START_OF_ID = re.compile(r"[0-9a-f][0-9a-f-]*")
_SEARCHABLE_START = 8
# A shorter word may be a mistyped name, and `space rm` can't be undone.
_SHORTEST_START = 4
_MOST_SHOWN = 5
_MOST_COMPLETED = 200


def pick(candidates: Iterable[T], given: str, noun: str) -> T:
    """The only one with that name, or else with that start of an id."""
    lower, known = given.strip().lower(), list(candidates) if given.strip() else []
    found = (
        [each for each in known if each.name == given]
        or [each for each in known if each.name.lower() == lower]
        or [each for each in known if len(lower) >= _SHORTEST_START and each.id.startswith(lower)]
    )
    if not found:
        raise ClientError(f"No {noun} has the name or id {given!r}.")
    if len(found) > 1:
        choices = "".join(f"\n  {each.id}  {each.name!r}" for each in found[:_MOST_SHOWN])
        raise ClientError(f"{len(found)} {noun}s match {given!r}. Give an id:{choices}")
    return found[0]


def find_session(client: Client, given: str) -> Session:
    if _ID.fullmatch(lower := given.strip().lower()):
        return client.get_session(lower)
    too_short_to_search = _START_OF_ID.fullmatch(lower) and len(lower) < _SEARCHABLE_START
    found = {each.id: each for each in client.sessions(None if too_short_to_search else given)}
    return found[pick((each.info for each in found.values()), given, "session").id]


def find_snapshot(session: Session, given: str) -> str:
    if _ID.fullmatch(lower := given.strip().lower()):
        return lower
    return pick(
        session.snapshots(named=None if _START_OF_ID.fullmatch(lower) else True), given, "snapshot"
    ).id


def session_names(parsed_args: argparse.Namespace, **_: object) -> list[str]:
    """For a shell's completion."""
    try:
        with Client(data_dir=parsed_args.data_dir, retries=0) as client:
            sessions = list(islice(client.sessions(), _MOST_COMPLETED))
    except ClientError:
        return []
    return [each.info.name if re.fullmatch(r"[\w. -]+", each.info.name) else each.id for each in sessions]
