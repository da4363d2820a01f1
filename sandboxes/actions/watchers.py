"""Watching a folder. A watcher lives in the sandbox's memory. `options` are `recursive` and `entries`."""

import asyncio
from collections.abc import AsyncGenerator
from contextlib import suppress
from functools import partial

from django.conf import settings

from sandboxes import guests, replies
from sandboxes.failures import explain
from sandboxes.models import Session
from sandboxes.replies import FileEvent, GuestStream
from sandboxes.stored_files import absolute
from sandboxes.threads import in_thread
from space_runtime.wire import Message, WireError

_MOST_AT_ONCE = 10_000

Events = AsyncGenerator[FileEvent | None, None]


def create_watcher(session: Session, path: str, **options: bool) -> str:
    args = {"path": absolute(path), **options}
    return guests.call(session, "watcher.create", args, lambda reply: replies.text(reply, "id", 64))


def read_watcher(session: Session, watcher_id: str) -> list[FileEvent]:
    """What has happened since it was last read."""
    allowance = replies.Allowance()

    def checked(message: Message) -> FileEvent:
        allowance.spend(event := replies.file_event(message))
        return event

    return guests.reach(
        session, "watcher.read", {"id": watcher_id}, lambda stream: stream.replies(checked, _MOST_AT_ONCE)
    )


def delete_watcher(session: Session, watcher_id: str) -> None:
    guests.call(session, "watcher.delete", {"id": watcher_id}, replies.nothing)


def follow_folder(session: Session, path: str, **options: bool) -> Events:
    """Returns once it is watched. Read it on the server's loop; None marks a quiet spell."""

    async def events(stream: GuestStream) -> Events:
        try:
            while True:
                event = None
                with suppress(TimeoutError):
                    async with asyncio.timeout(settings.SPACE_PING_INTERVAL):
                        event = replies.file_event(await stream.receive(None))
                yield event
        except WireError as error:
            raise await in_thread(partial(explain, error, session, safe_to_repeat=False)) from None
        finally:
            stream.close()

    async def talk(stream: GuestStream) -> Events:
        await stream.reply(replies.nothing)
        return events(stream)

    args = {"path": absolute(path), **options}
    return guests.reach(session, "watcher.follow", args, talk, reads_only=True, keep_open=True)
