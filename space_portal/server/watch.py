"""Asks, for as long as a request stays open, whether its caller would still be admitted."""

import asyncio
import logging
from collections.abc import Awaitable
from typing import Any, Self, TypeVar

from channels.db import database_sync_to_async
from django.db import DatabaseError
from django.http import HttpRequest

from tenants.errors import SpaceError
from tenants.standing import RECHECK_SECONDS, require_standing

log = logging.getLogger(__name__)

T = TypeVar("T")


class Watch:
    request: HttpRequest | None = None

    def __enter__(self) -> Self:
        self._lapse = asyncio.create_task(self._until_lapse())
        return self

    def __exit__(self, *_: object) -> None:
        self._lapse.cancel()

    async def _until_lapse(self) -> SpaceError:
        while True:
            await asyncio.sleep(RECHECK_SECONDS)
            if member := getattr(self.request, "member", None):
                try:
                    # Not in the request's own thread, which its view may be holding.
                    await database_sync_to_async(require_standing, thread_sensitive=False)(member)
                except SpaceError as error:
                    return error
                except DatabaseError as error:
                    log.warning("An open request's caller could not be checked: %s", error)

    async def lapse_before(self, *work: asyncio.Future[Any]) -> SpaceError | None:
        """Waits until any of these has ended, or returns why the caller lost their standing first."""
        await asyncio.wait((self._lapse, *work), return_when=asyncio.FIRST_COMPLETED)
        return self._lapse.result() if self._lapse.done() else None

    async def during(self, step: Awaitable[T]) -> T:
        running = asyncio.ensure_future(step)
        try:
            if lapse := await self.lapse_before(running):
                raise lapse
            return running.result()
        finally:
            running.cancel()
