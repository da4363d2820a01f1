"""A session's commands and code."""

import base64
import codecs
from collections.abc import AsyncGenerator, Callable, Mapping
from contextlib import aclosing
from typing import Any, Literal
from urllib.parse import quote

from space_client.api import Api, Json, given
from space_client.errors import Unreachable
from space_client.results import CellError, CellResult, Change, CommandResult, Context, Output, Result
from space_client.styles import call

OnOutput = Callable[[Output], object] | None
Language = Literal["python", "javascript", "typescript", "sql", "bash"]

# Of each stream, in a result. `on_output` gets all of it.
_KEPT_CHARACTERS = 16 * 2**20


class _Printed:
    def __init__(self, on_output: OnOutput) -> None:
        self.truncated = False
        self._on_output = on_output
        self._kept: dict[str, list[str]] = {"stdout": [], "stderr": []}
        self._room = dict.fromkeys(self._kept, _KEPT_CHARACTERS)
        self._decoders = {name: codecs.getincrementaldecoder("utf-8")("replace") for name in self._kept}

    def add(self, name: Literal["stdout", "stderr"], data: bytes) -> None:
        text = self._decoders[name].decode(data)
        if kept := text[: self._room[name]]:
            self._kept[name].append(kept)
            self._room[name] -= len(kept)
        self.truncated |= kept != text
        if self._on_output:
            self._on_output(Output(name, text, data))

    def texts(self) -> Json:
        return {
            name: "".join(kept) + self._decoders[name].decode(b"", True) for name, kept in self._kept.items()
        }


class Running:
    _api: Api
    _path: str

    @call
    async def run(
        self,
        command: str,
        *,
        cwd: str | None = None,
        env: Mapping[str, str] | None = None,
        stdin: bytes | str = b"",
        timeout: float | None = None,
        on_output: OnOutput = None,
        on_start: Callable[[str], object] | None = None,
        keep_stdin: bool = False,
    ) -> CommandResult:
        """Run a bash command to its end. If this call is cancelled, the command is stopped."""
        body = given(command=command, cwd=cwd, env=env and dict(env), timeout=timeout, keep_stdin=keep_stdin)
        body |= {"stdin": base64.b64encode(_bytes(stdin)).decode(), "stdin_base64": True}
        body |= {"stream": True, "encoding": "base64"}
        started: list[str] = []

        def note(command_id: str) -> None:
            started.append(command_id)
            if on_start:
                on_start(command_id)

        try:
            return await self._collect(
                self._api.events("POST", f"{self._path}/commands", body), on_output, note
            )
        except BaseException as error:
            if started:
                await self._api.call_off(f"{self._command_path(started[0])}/stop", error)
            raise

    @call
    async def start(
        self,
        command: str,
        *,
        cwd: str | None = None,
        env: Mapping[str, str] | None = None,
        timeout: float | None = None,
        keep_stdin: bool = False,
    ) -> str:
        """Start a command in the background, and get its id."""
        body = given(command=command, cwd=cwd, env=env and dict(env), timeout=timeout, keep_stdin=keep_stdin)
        return str(
            (await self._api.call("POST", f"{self._path}/commands", body | {"background": True}))["id"]
        )

    @call
    async def wait(self, command_id: str, *, on_output: OnOutput = None) -> CommandResult:
        """Follow a command from its start to its end."""
        return await self._collect(self._follow(command_id, 0), on_output)

    @call
    async def send_input(self, command_id: str, data: bytes | str, *, close: bool = False) -> None:
        """To a command that was started with `keep_stdin`."""
        path = f"{self._command_path(command_id)}/input"
        await self._api.call("POST", path, query={"close": close}, content=_bytes(data))

    @call
    async def stop(self, command_id: str) -> None:
        """End a command and all that it started."""
        await self._api.call("POST", f"{self._command_path(command_id)}/stop")

    @call
    async def install(
        self,
        *packages: str,
        manager: Literal["pip", "npm", "apt"] = "pip",
        timeout: float | None = None,
        on_output: OnOutput = None,
    ) -> CommandResult:
        """Install packages. Raises RunFailed if that fails."""
        body = given(packages=packages, manager=manager, timeout=timeout, stream=True, encoding="base64")
        return (
            await self._collect(self._api.events("POST", f"{self._path}/packages", body), on_output)
        ).check()

    def _follow(self, command_id: str, offset: int) -> AsyncGenerator[Json, None]:
        query = {"follow": True, "offset": offset, "encoding": "base64"}
        return self._api.events("GET", f"{self._command_path(command_id)}/output", query=query)

    async def _collect(
        self,
        events: AsyncGenerator[Json, None],
        on_output: OnOutput,
        on_start: Callable[[str], None] | None = None,
    ) -> CommandResult:
        """After a broken connection it reads on from where it was."""
        printed, command_id, offset, failures = _Printed(on_output), "", 0, 0
        while True:
            try:
                async with aclosing(events):
                    async for event in events:
                        kind, offset = event["type"], event.get("offset", offset)
                        failures = failures if kind == "started" else 0
                        printed.truncated |= kind == "gap"
                        if kind == "started" and not command_id:
                            command_id = event["id"]
                            if on_start:
                                on_start(command_id)
                        elif kind in ("stdout", "stderr"):
                            printed.add(kind, base64.b64decode(event["data"]))
                        elif kind == "exited":
                            del event["type"]
                            return CommandResult.of(
                                event | printed.texts() | {"truncated": printed.truncated}
                            )
            except Unreachable:
                if not command_id or (failures := failures + 1) > min(self._api.retries, 2):
                    raise
            events = self._follow(command_id, offset)

    @call
    async def run_code(
        self,
        code: str,
        language: Language | None = None,
        *,
        context: Context | str | None = None,
        env: Mapping[str, str] | None = None,
        timeout: float | None = None,
        on_output: OnOutput = None,
    ) -> CellResult:
        """Run a cell, by default in Python. Its variables stay for the next. Cancelling interrupts it."""
        body = given(
            code=code, language=language, context=_id(context), env=env and dict(env), timeout=timeout
        )
        printed, started = _Printed(on_output), {}
        results: list[Json] = []
        value = None
        try:
            async with aclosing(
                self._api.events("POST", f"{self._path}/code", body | {"stream": True})
            ) as events:
                while (kind := (event := await anext(events)).pop("type")) != "finished":
                    if kind == "started":
                        started = event
                    elif kind in ("stdout", "stderr"):
                        printed.add(kind, event["data"].encode(errors="replace"))
                    elif kind == "result":
                        results.append(event["data"])
                        value = event["data"].get("text/plain") if event["main"] else value
        except BaseException as error:
            if started:
                await self._api.call_off(
                    f"{self._context_path(started['context_id'])}/interrupt", error, {"cell": started["id"]}
                )
            raise
        return CellResult.of(
            started | event | printed.texts() | {"results": results, "value": value},
            results=[Result(each) for each in results],
            error=event["error"] and CellError.of(event["error"]),
            changes=event["changes"] and [Change.of(each) for each in event["changes"]],
        )

    @call
    async def create_context(self, language: Language = "python", *, cwd: str | None = None) -> Context:
        """Another interpreter, with variables of its own."""
        return Context.of(await self._api.create(f"{self._path}/contexts", given(language=language, cwd=cwd)))

    @call
    async def interrupt(self, context: Context | str = "python") -> None:
        """Stop its cell, and keep its variables."""
        await self._api.call("POST", f"{self._context_path(context)}/interrupt")

    @call
    async def delete_context(self, context: Context | str) -> None:
        """A language's own context is only emptied."""
        await self._api.call("DELETE", self._context_path(context))

    def _command_path(self, command_id: str) -> str:
        return f"{self._path}/commands/{quote(command_id, safe='')}"

    def _context_path(self, context: Context | str) -> str:
        return f"{self._path}/contexts/{quote(_id(context), safe='')}"


def _bytes(data: bytes | str) -> bytes:
    return data.encode() if isinstance(data, str) else data


def _id(context: Context | str | None) -> Any:
    return context.id if isinstance(context, Context) else context
