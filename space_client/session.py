"""One session: its life and its history."""

from collections.abc import AsyncGenerator, Callable
from contextlib import suppress
from typing import Any, Generic, Self, TypeVar, cast
from uuid import UUID

from space_client.api import Api, Json, given
from space_client.errors import ApiError, ClientError
from space_client.results import (
    Bisection,
    Change,
    CommandRecord,
    Fold,
    Folds,
    Grant,
    Rewound,
    SessionInfo,
    Snapshot,
)
from space_client.session_files import Files
from space_client.session_running import Running
from space_client.styles import Awaiting, Blocking, call, finish, stream

S = TypeVar("S")

_LOOK_SECONDS = 0.5


class BaseSession(Running, Files, Generic[S]):
    """`info` is as it was when last heard of. A `with` block deletes a session that this client made."""

    def __init__(self, api: Api, details: Json, *, made_here: bool = False) -> None:
        self.info = SessionInfo.of(details)
        self.id = self.info.id
        self._api, self._path, self._temporary = api, f"/sessions/{self.id}", made_here

    def __repr__(self) -> str:
        return f"<{type(self).__name__} {self.id} {self.info.name!r}>"

    def keep(self) -> Self:
        """Let it outlive its `with` block."""
        self._temporary = False
        return self

    async def _leave(self) -> None:
        try:
            if self._temporary:
                await self._api.call("DELETE", self._path)
        except ApiError as error:
            if error.status != 404:
                raise

    @call
    async def refresh(self) -> SessionInfo:
        return self._heard(await self._api.call("GET", self._path))

    @call
    async def pause(self) -> SessionInfo:
        """It keeps its memory, and any call that needs it wakes it."""
        return self._heard(await self._api.call("POST", f"{self._path}/pause"))

    @call
    async def resume(self) -> SessionInfo:
        return self._heard(await self._api.call("POST", f"{self._path}/resume"))

    @call
    async def move(self, backend: str | None = None, *, minimum_isolation: str | None = None) -> SessionInfo:
        """To another backend, with its files. Its processes end, and /tmp is emptied."""
        body = given(backend=backend, minimum_isolation=minimum_isolation)
        return self._heard(await self._api.call("POST", f"{self._path}/move", body))

    @call
    async def delete(self) -> None:
        """With all its snapshots. Its forks carry on."""
        await self._api.call("DELETE", self._path)

    def _heard(self, details: Json) -> SessionInfo:
        self.info = SessionInfo.of(details)
        return self.info

    @call
    async def snapshot(self, name: str = "", *, memory: bool = True) -> Snapshot:
        return Snapshot.of(
            await self._api.create(f"{self._path}/snapshots", {"name": name, "memory": memory})
        )

    @stream
    async def snapshots(self, *, named: bool | None = None) -> AsyncGenerator[Snapshot, None]:
        """Newest first."""
        async for each in self._api.pages(f"{self._path}/snapshots", named=named):
            yield Snapshot.of(each)

    @stream
    async def history(self) -> AsyncGenerator[CommandRecord, None]:
        """The commands and cells that ran, newest first."""
        async for each in self._api.pages(f"{self._path}/history"):
            yield CommandRecord.of(each)

    @stream
    async def changes(
        self,
        since: Snapshot | str | None = None,
        until: Snapshot | str | None = None,
        *,
        path: str | None = None,
        fold: bool = False,
    ) -> AsyncGenerator[Change, None]:
        """By default from its creation to now. `fold` leaves out what `folded` counts."""
        query = await self._between(since, until, path)
        async for each in self._api.pages(f"{self._path}/changes", **query, fold=fold):
            yield Change.of(each)

    @call
    async def diff(
        self,
        since: Snapshot | str | None = None,
        until: Snapshot | str | None = None,
        *,
        path: str | None = None,
        fold: bool = False,
    ) -> str:
        """The same as a patch. Bytes that aren't UTF-8 are held as in `os.fsdecode`."""
        query = await self._between(since, until, path) | {"fold": fold}
        async with self._api.open("GET", f"{self._path}/diff", query=query) as chunks:
            return b"".join([chunk async for chunk in chunks]).decode(errors="surrogateescape")

    @call
    async def folded(
        self,
        since: Snapshot | str | None = None,
        until: Snapshot | str | None = None,
        *,
        path: str | None = None,
    ) -> Folds:
        """Where dependencies, caches, version control and system files have changed."""
        query = await self._between(since, until, path)
        found = await self._api.call("GET", f"{self._path}/comparison/folded", query=query)
        return Folds.of(found, results=[Fold.of(each) for each in found["results"]])

    @call
    async def rewind(self, snapshot: Snapshot | str) -> Rewound:
        """Put its memory and files back. To undo that, rewind to the result's `undo_snapshot`."""
        details = await self._api.create(
            f"{self._path}/rewind", {"snapshot": await self._snapshot_id(snapshot)}
        )
        self._heard(details)
        return Rewound.of(details)

    @call
    async def fork(
        self, count: int = 1, *, snapshot: Snapshot | str | None = None, name: str = ""
    ) -> list[S]:
        """Copies of it, by default as it is now."""
        body = given(count=count, snapshot=await self._snapshot_id(snapshot), name=name)
        made = (await self._api.create(f"{self._path}/fork", body))["results"]
        return [cast(S, type(self)(self._api, each, made_here=True)) for each in made]

    @call
    async def bisect(
        self,
        /,
        command: str,
        good: Snapshot | str,
        bad: Snapshot | str,
        *,
        on_progress: Callable[[Bisection], object] | None = None,
        **options: Any,
    ) -> Bisection:
        """Find the first snapshot at which `command` fails. `options` are further fields of the REST call."""
        body = given(
            command=command, good=await self._snapshot_id(good), bad=await self._snapshot_id(bad), **options
        )
        path = f"/bisections/{(await self._api.create(f'{self._path}/bisections', body))['id']}"
        try:
            while (found := Bisection.of(await self._api.call("GET", path))).state == "running":
                if on_progress:
                    on_progress(found)
                await self._api.link.sleep(_LOOK_SECONDS)
        except BaseException as error:
            await self._api.call_off(f"{path}/cancel", error)
            raise
        return found

    @call
    async def grant(self, credential: str, *, expires_in: int | None = None) -> Grant:
        """Let it use a credential, given by name, for so many seconds or until revoked."""
        body = given(credential=credential, expires_in=expires_in)
        return Grant.of(await self._api.call("POST", f"{self._path}/grants", body))

    @call
    async def revoke(self, credential: str) -> None:
        async for each in self._api.pages(f"{self._path}/grants"):
            if credential in (each["credential_name"], each["credential"]):
                await self._api.call("DELETE", f"{self._path}/grants/{each['id']}")
                return
        raise ClientError(f"The session is granted no credential {credential!r}.")

    async def _between(
        self, since: Snapshot | str | None, until: Snapshot | str | None, path: str | None
    ) -> Json:
        return {"from": await self._snapshot_id(since), "to": await self._snapshot_id(until), "path": path}

    async def _snapshot_id(self, snapshot: Snapshot | str | None) -> str | None:
        """A name stands for the session's newest snapshot of that name."""
        if not isinstance(snapshot, str):
            return snapshot.id if snapshot else None
        with suppress(ValueError):
            return str(UUID(snapshot))
        async for each in self._api.pages(f"{self._path}/snapshots", named=True):
            if each["name"] == snapshot:
                return str(each["id"])
        raise ClientError(f"The session has no snapshot named {snapshot!r}.")


class Session(BaseSession["Session"], Blocking):
    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        finish(self._leave())


class AsyncSession(BaseSession["AsyncSession"], Awaiting):
    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._leave()
