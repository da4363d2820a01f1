"""A session's files. Reading those of a paused session wakes it only for a path like /tmp.

With `detailed`, entries have their `details`, which only a running guest knows.
"""

from collections.abc import AsyncIterator
from functools import partial
from typing import Any

from sandboxes import guests, replies, stored_files, vaults
from sandboxes.failures import explain
from sandboxes.models import Session, State
from sandboxes.replies import MAX_LISTED, Entry, GuestStream, Unpacked
from sandboxes.stored_files import Download, Listing, absolute
from sandboxes.threads import in_thread
from sandboxes.uploads import Source, upload
from space_runtime.store import Files
from space_runtime.wire import Message, WireError
from tenants import audit

ARCHIVE_FORMATS = ("tar", "tar.gz", "zip")
# For work on a whole tree, of which the guest says nothing until it is done.
_TREE_SECONDS = 1800


def _stored(session: Session, path: str) -> Files | None:
    if session.state != State.PAUSED:
        return None
    files = vaults.files(session, session.tree)
    return files if stored_files.knows(files, path) else None


def stat_file(session: Session, path: str, *, wake: bool = True, detailed: bool = False) -> Entry:
    """Of a symlink itself, not of its target."""
    if not detailed and (files := _stored(session, path)):
        return stored_files.stat(files, path)
    args = {"path": absolute(path), "detailed": detailed}
    return guests.call(session, "file.stat", args, replies.entry, wake=wake, reads_only=True)


def list_folder(
    session: Session,
    path: str,
    *,
    after: str | None = None,
    limit: int = 100,
    wake: bool = True,
    detailed: bool = False,
) -> Listing:
    """In byte order of the names, beginning after the name `after`."""
    if not detailed and (files := _stored(session, path)):
        return stored_files.list_folder(files, path, after=after, limit=limit)
    asked = min(limit + 1, MAX_LISTED)
    args = {"path": absolute(path), "limit": asked, "detailed": detailed} | (
        {"after": after} if after else {}
    )
    found = guests.reach(
        session, "file.list", args, lambda s: s.replies(replies.entry, asked), wake=wake, reads_only=True
    )
    return Listing(found[:limit], more=len(found) == asked)


def _download(session: Session, op: str, args: Message, wake: bool) -> Download:
    async def chunks(stream: GuestStream) -> AsyncIterator[bytes]:
        """The guest sends no faster than these are taken."""
        try:
            while (chunk := await stream.chunk()) is not None:
                yield chunk
        except WireError as error:
            raise await in_thread(partial(explain, error, session, safe_to_repeat=False)) from None
        finally:
            stream.close()

    async def talk(stream: GuestStream) -> Download:
        return Download(await stream.reply(replies.entry), chunks(stream))

    return guests.reach(session, op, args, talk, wake=wake, reads_only=True, keep_open=True)


def read_file(session: Session, path: str, *, wake: bool = True) -> Download:
    audit.record_folded(session.tenant, "file.read", session, path=absolute(path))
    if files := _stored(session, path):
        return stored_files.read(files, path)
    return _download(session, "file.read", {"path": absolute(path)}, wake)


def read_archive(session: Session, path: str, format: str, *, wake: bool = True) -> Download:
    audit.record_folded(session.tenant, "folder.downloaded", session, path=absolute(path))
    return _download(session, "archive.read", {"path": absolute(path), "format": format}, wake)


def write_file(session: Session, path: str, source: Source, **options: Any) -> Entry:
    """Makes parent folders. A broken upload changes nothing. `options`: `user`, `metadata`, `detailed`."""
    audit.record(session.tenant, "file.written", session, path=absolute(path))
    return upload(session, "file.write", {"path": absolute(path), **options}, source, replies.entry)


def write_archive(session: Session, path: str, source: Source) -> Unpacked:
    audit.record(session.tenant, "folder.uploaded", session, path=absolute(path))
    return upload(session, "archive.write", {"path": absolute(path)}, source, replies.unpacked, _TREE_SECONDS)


def make_folder(session: Session, path: str, **options: Any) -> Entry:
    """`options`: `user`, `detailed`."""
    audit.record(session.tenant, "folder.created", session, path=absolute(path))
    return guests.call(session, "file.mkdir", {"path": absolute(path), **options}, replies.entry)


def move_file(
    session: Session, source: str, destination: str, *, overwrite: bool = False, detailed: bool = False
) -> Entry:
    args = {"source": absolute(source), "destination": absolute(destination), "overwrite": overwrite}
    audit.record(session.tenant, "file.moved", session, **args)
    return guests.call(
        session, "file.move", args | {"detailed": detailed}, replies.entry, seconds=_TREE_SECONDS
    )


def delete_file(session: Session, path: str) -> None:
    """A folder goes with all that is in it."""
    audit.record(session.tenant, "file.deleted", session, path=absolute(path))
    guests.call(session, "file.delete", {"path": absolute(path)}, replies.nothing, seconds=_TREE_SECONDS)
