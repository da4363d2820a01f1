"""The way in: sessions, templates, credentials, events and tools."""

import json
from collections.abc import AsyncGenerator, Callable, Mapping, Sequence
from contextlib import aclosing, suppress
from functools import partial
from pathlib import Path
from typing import Any, Generic, Literal, Self, TypeVar
from urllib.parse import quote

from space_client import local_files
from space_client.api import Api, Json, given
from space_client.errors import ApiError, RunFailed, Unreachable
from space_client.links import AwaitingLink, BlockingLink, Link
from space_client.local_files import OnProgress
from space_client.results import Backend, Credential, Event, Snapshot, Template, ToolAnswer
from space_client.session import AsyncSession, BaseSession, Session
from space_client.session_files import LocalPath
from space_client.settings import Settings
from space_client.styles import Awaiting, Blocking, call, finish, stream

S = TypeVar("S", bound=BaseSession[Any])
OnLog = Callable[[str], object] | None

_LOOK_SECONDS = 0.5


class BaseClient(Generic[S]):
    _link: Callable[[Settings], Link]
    _session: type[S]

    def __init__(
        self,
        url: str | None = None,
        api_key: str | None = None,
        *,
        data_dir: str | None = None,
        retries: int = 5,
    ) -> None:
        """By default from SPACE_URL and SPACE_API_KEY, or else for the local `space up`."""
        self.settings = Settings.load(data_dir, url, api_key)
        self._api = Api(self.settings, type(self)._link(self.settings), retries)

    @call
    async def close(self) -> None:
        await self._api.link.close()

    @call
    async def request(self, method: str, path: str, /, body: Any = None, **query: Any) -> Any:
        """Any REST call, by its path below /api/v1."""
        return await self._api.call(method.upper(), "/" + path.lstrip("/"), body, query=query)

    @call
    async def create_session(
        self,
        /,
        name: str = "",
        *,
        template: str | None = None,
        env: Mapping[str, str] | None = None,
        labels: Mapping[str, str] | None = None,
        credentials: Sequence[str] | None = None,
        allow: Sequence[str] | None = None,
        on_log: OnLog = None,
        **options: Any,
    ) -> S:
        """`allow` names the hosts that it may reach, and `options` are further fields of the REST call.

        If its template is still being built, this waits, and `on_log` gets the build's log.
        """
        body = given(name=name, template=template, credentials=credentials, egress={"allow": allow or []})
        body |= given(env=env and dict(env), labels=labels and dict(labels)) | options
        while True:
            try:
                details = await self._api.create("/sessions", {"wait_for_template": False} | body)
                return self._session(self._api, details, made_here=True)
            except ApiError as error:
                if error.code != "template_building" or "wait_for_template" in options:
                    raise
                body["template"] = error.details["template"]
            await self._built(body["template"], on_log)

    @call
    async def get_session(self, session_id: str) -> S:
        return self._session(
            self._api, await self._api.call("GET", f"/sessions/{quote(session_id, safe='')}")
        )

    @stream
    async def sessions(
        self, search: str | None = None, *, state: str | None = None, labels: Sequence[str] | None = None
    ) -> AsyncGenerator[S, None]:
        """Newest first. Each of `labels` is `name` or `name=value`."""
        async for each in self._api.pages("/sessions", q=search, state=state, label=labels):
            yield self._session(self._api, each)

    @call
    async def backends(self) -> list[Backend]:
        """Best first, so the first that is allowed is the default."""
        return [Backend.of(each) for each in (await self._api.call("GET", "/backends"))["results"]]

    @call
    async def build_template(
        self,
        /,
        name: str,
        commands: Sequence[str] | str = (),
        *,
        base: str | None = None,
        snapshot: Snapshot | str | None = None,
        image: str | None = None,
        on_log: OnLog = None,
        **options: Any,
    ) -> Template:
        """From one of `base`, `snapshot` and `image`, and then `commands`. Returns once it is ready."""
        start = snapshot.id if isinstance(snapshot, Snapshot) else snapshot
        body = given(name=name, base=base, snapshot=start, image=image, **options)
        body["commands"] = [commands] if isinstance(commands, str) else commands
        return await self._built((await self._api.create("/templates", body))["id"], on_log)

    @call
    async def import_template(
        self, name: str, archive: LocalPath, *, on_progress: OnProgress = None, on_log: OnLog = None
    ) -> Template:
        """From an image's archive, as `docker save` writes it."""
        with Path(archive).expanduser().open("rb") as file:
            content = partial(local_files.pieces, file, on_progress)
            made = await self._api.call("POST", "/templates/archive", query={"name": name}, content=content)
        return await self._built(made["id"], on_log)

    async def _built(self, template_id: str, on_log: OnLog) -> Template:
        log: Json = {"next_offset": 0}
        while True:
            log = await self._api.call(
                "GET", f"/templates/{template_id}/log", query={"offset": log["next_offset"]}
            )
            if on_log and log["text"]:
                on_log(log["text"])
            if log["ended"]:
                break
            await self._api.link.sleep(_LOOK_SECONDS)
        template = Template.of(await self._api.call("GET", f"/templates/{template_id}"))
        if template.state == "failed":
            raise RunFailed(f"The template {template.name} could not be built. {template.message}")
        return template

    @stream
    async def templates(self) -> AsyncGenerator[Template, None]:
        async for each in self._api.pages("/templates"):
            yield Template.of(each)

    @call
    async def delete_template(self, template_id: str) -> None:
        await self._api.call("DELETE", f"/templates/{quote(template_id, safe='')}")

    @call
    async def create_credential(
        self,
        /,
        name: str,
        secret: str,
        *,
        hosts: Sequence[str] | None = None,
        env: str | None = None,
        **options: Any,
    ) -> Credential:
        """A session that is granted it finds a placeholder in `env`, which works only towards `hosts`."""
        body = given(name=name, secret=secret, hosts=hosts, env=env, **options)
        return Credential.of(await self._api.create("/credentials", body))

    @stream
    async def credentials(self) -> AsyncGenerator[Credential, None]:
        async for each in self._api.pages("/credentials"):
            yield Credential.of(each)

    @call
    async def rotate_credential(self, /, credential_id: str, secret: str, **options: Any) -> Credential:
        path = f"/credentials/{quote(credential_id, safe='')}/rotate"
        return Credential.of(await self._api.call("POST", path, {"secret": secret, **options}))

    @call
    async def delete_credential(self, credential_id: str) -> None:
        await self._api.call("DELETE", f"/credentials/{quote(credential_id, safe='')}")

    @stream
    async def events(
        self, *types: str, after: int | None = None, session: str | None = None
    ) -> AsyncGenerator[Event, None]:
        """Without end, from now or after an event's `number`. A broken connection loses none."""
        failures = 0
        while True:
            query = {"types": ",".join(types), "after": after, "session": session}
            with suppress(Unreachable):
                async with aclosing(self._api.lines("GET", "/events/stream", query=query)) as lines:
                    number = after
                    async for line in lines:
                        if line.startswith(b"id: "):
                            number = int(line[4:])
                        elif line.startswith(b"data: "):
                            after = number
                            yield Event.of(json.loads(line[6:]))
                        else:
                            after, failures = number, 0
            if (failures := failures + 1) > self._api.retries:
                raise Unreachable(f"Can't reach {self.settings.url}. Carry on later with after={after}.")
            await self._api.link.sleep(self._api.backoff(failures))

    @call
    async def tools(self, shape: Literal["plain", "openai"] = "plain") -> list[Json]:
        """JSON schemas to give a model, for `call_tool`."""
        return list((await self._api.call("GET", "/tools", query={"shape": shape}))["results"])

    @call
    async def call_tool(self, name: str, arguments: Mapping[str, Any] | str) -> ToolAnswer:
        """`arguments` may be a model's JSON text. A refusal is an answer too, for the model to read."""
        content = (arguments if isinstance(arguments, str) else json.dumps(dict(arguments))).encode()
        try:
            return ToolAnswer.of(
                await self._api.call("POST", f"/tools/{quote(name, safe='')}", content=content)
            )
        except ApiError as error:
            if error.status == 401:
                raise
            return ToolAnswer.of({"text": f"{error.code}: {error.message}", "images": [], "is_error": True})


class Client(BaseClient[Session], Blocking):
    _link, _session = BlockingLink, Session

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        finish(self._api.link.close())


class AsyncClient(BaseClient[AsyncSession], Awaiting):
    _link, _session = AwaitingLink, AsyncSession

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()
