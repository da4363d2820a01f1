"""E2B's calls on folders and entries, and its watchers."""

import stat
import time
from collections.abc import Iterator
from contextlib import aclosing, contextmanager

from rest_framework import serializers

from e2b_api.api.connect import Call, DeadlineExceeded, Json, Messages
from e2b_api.api.requests import Lenient
from sandboxes.actions import files, watchers
from sandboxes.api.fields import Path
from sandboxes.failures import explain_code
from sandboxes.replies import ANSWER_SECONDS, MAX_LISTED, Allowance, Entry, FileEvent
from sandboxes.stored_files import Listing
from sandboxes.text import shown
from tenants.errors import Conflict, SpaceError

_TYPES = {"file": "FILE_TYPE_FILE", "folder": "FILE_TYPE_DIRECTORY", "link": "FILE_TYPE_SYMLINK"}
_MAX_DEPTH = 200
_MODES = {"folder": stat.S_IFDIR, "link": stat.S_IFLNK}


class _Asked(Lenient):
    path = Path(default="", allow_blank=True)
    depth = serializers.IntegerField(default=1, min_value=0)
    recursive = serializers.BooleanField(default=False)
    includeEntry = serializers.BooleanField(default=False)
    watcherId = serializers.CharField(default="", max_length=64)


class _Move(Lenient):
    def get_fields(self) -> Json:
        # `source` can't be declared on the class, where every field has an attribute of that name.
        return {"source": Path(), "destination": Path()}


def _entry(entry: Entry) -> Json:
    """A link has the type of what it leads to."""
    if (details := entry.details) is None:
        raise explain_code("protocol", "The sandbox left out a file's details.")
    return {
        "name": shown(entry.name),
        "path": shown(entry.path),
        "type": _TYPES.get(details.real_type, _TYPES["file"]),
        "size": details.size,
        "mode": entry.mode & 0o777,
        "permissions": stat.filemode(entry.mode | _MODES.get(entry.type, stat.S_IFREG)),
        "owner": details.owner,
        "group": details.group,
        "modifiedTime": entry.modified_at,
        "metadata": details.metadata,
        **({"symlinkTarget": shown(details.real_path)} if entry.type == "link" else {}),
    }


def _path(call: Call) -> str:
    return call.path(call.read(_Asked)["path"])


@contextmanager
def _unless_gone() -> Iterator[None]:
    try:
        yield
    except SpaceError as error:
        if error.code not in ("not_found", "not_a_folder"):
            raise


def _if_there(call: Call) -> Entry | None:
    with _unless_gone():
        return files.stat_file(call.session, _path(call), detailed=True)
    return None


def _stat(call: Call) -> Json:
    return {"entry": _entry(files.stat_file(call.session, _path(call), detailed=True))}


def _make_dir(call: Call) -> Json:
    if (found := _if_there(call)) and found.details and found.details.real_type == "folder":
        raise Conflict("The folder already exists.", code="exists")
    return {"entry": _entry(files.make_folder(call.session, _path(call), user=call.user, detailed=True))}


def _move(call: Call) -> Json:
    source, destination = map(call.path, call.read(_Move).values())
    return {
        "entry": _entry(files.move_file(call.session, source, destination, overwrite=True, detailed=True))
    }


def _remove(call: Call) -> Json:
    if _if_there(call):
        files.delete_file(call.session, _path(call))
    return {}


def _list_dir(call: Call) -> Json:
    allowance, give_up_at = (
        Allowance(),
        time.monotonic() + min(call.seconds or ANSWER_SECONDS, ANSWER_SECONDS),
    )
    found: list[Json] = []

    def walk(folder: str, depth: int) -> None:
        page = Listing([], more=True)
        while page.more:
            if time.monotonic() > give_up_at:
                raise DeadlineExceeded
            after = page.entries[-1].name if page.entries else None
            page = files.list_folder(call.session, folder, after=after, limit=MAX_LISTED - 1, detailed=True)
            allowance.spend(*page.entries)
            for entry in page.entries:
                found.append(_entry(entry))
                if depth > 1 and entry.type == "folder":
                    with _unless_gone():
                        walk(entry.path, depth - 1)

    walk(_path(call), min(call.read(_Asked)["depth"], _MAX_DEPTH))
    return {"entries": found}


def _event(event: FileEvent) -> Json:
    about = {"name": shown(event.name), "type": f"EVENT_TYPE_{event.kind.upper()}"}
    return about | {"entry": _entry(event.entry)} if event.entry else about


def _watching(call: Call) -> dict[str, bool]:
    asked = call.read(_Asked)
    return {"recursive": asked["recursive"], "entries": asked["includeEntry"]}


def _watch_dir(call: Call) -> Messages:
    events = watchers.follow_folder(call.session, _path(call), **_watching(call))

    async def messages() -> Messages:
        yield {"start": {}}
        async with aclosing(events):
            async for event in events:
                yield {"filesystem": _event(event)} if event else {"keepalive": {}}

    return messages()


def _create_watcher(call: Call) -> Json:
    return {"watcherId": shown(watchers.create_watcher(call.session, _path(call), **_watching(call)))}


def _get_watcher_events(call: Call) -> Json:
    return {
        "events": [
            _event(each) for each in watchers.read_watcher(call.session, call.read(_Asked)["watcherId"])
        ]
    }


def _remove_watcher(call: Call) -> Json:
    watchers.delete_watcher(call.session, call.read(_Asked)["watcherId"])
    return {}


METHODS = {
    "Stat": _stat,
    "MakeDir": _make_dir,
    "Move": _move,
    "Remove": _remove,
    "ListDir": _list_dir,
    "WatchDir": _watch_dir,
    "CreateWatcher": _create_watcher,
    "GetWatcherEvents": _get_watcher_events,
    "RemoveWatcher": _remove_watcher,
}
