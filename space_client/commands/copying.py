"""`space cp`. As with cp, a target that is a folder gets the source inside it."""

import os
import posixpath
import shlex
from argparse import Namespace
from pathlib import Path

from space_client.client import Client
from space_client.commands.finding import find_session
from space_client.commands.printing import Progress, note, report
from space_client.errors import ApiError, ClientError
from space_client.session import Session


def run(client: Client, options: Namespace) -> None:
    (source_session, source), (target_session, target) = _split(options.source), _split(options.target)
    if bool(source_session) == bool(target_session):
        raise ClientError("One of the two must be SESSION:PATH. Put ./ before a local name that has a colon.")
    session = find_session(client, source_session or target_session)
    with Progress() as progress:
        if target_session:
            if not target or target.endswith("/") or _is_folder(session, target):
                target = posixpath.join(target, _name(os.path.abspath(source), options.source))
            session.upload(source, target, on_progress=progress)
            if Path(source).is_file() and Path(source).stat().st_mode & 0o100:
                session.run(f"chmod +x -- {shlex.quote(target)}")
        else:
            if target.endswith("/") or os.path.isdir(target):
                os.makedirs(target, exist_ok=True)
                target = os.path.join(target, _name(source, options.source))
            for name in session.download(source or ".", target, on_progress=progress):
                note(f"Left out {name!r}: a device, or a link that leads out of the folder.")
    report(options, {"session": session.id, "source": source, "target": target})


def _split(place: str) -> tuple[str, str]:
    session, colon, path = place.partition(":")
    if not colon or "/" in session:
        return "", place
    return session, "" if path == "~" else path.removeprefix("~/")


def _name(path: str, as_typed: str) -> str:
    """A dot for `folder/.`, which means what is in it."""
    name = posixpath.basename(path.rstrip("/"))
    return "." if name in ("", "..") or as_typed.endswith("/.") else name


def _is_folder(session: Session, path: str) -> bool:
    try:
        return session.stat(path).type == "folder"
    except ApiError as error:
        if error.status != 404:
            raise
        return False
