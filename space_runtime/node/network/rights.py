"""One session's policy and secrets, as the portal last gave them. They are only ever in memory."""

import asyncio
import json
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any, Generic, TypeVar

from space_runtime.egress import Policy
from space_runtime.node.link import PortalLink
from space_runtime.wire import WireError

T = TypeVar("T")

# A failure is remembered too, so that a sandbox that keeps trying can't keep the portal busy.
_FAILURE_SECONDS = 1


@dataclass(frozen=True, repr=False)
class _Answer(Generic[T]):
    value: T | WireError
    valid_for: float


class Rights:
    def __init__(self, session: str, portal: PortalLink) -> None:
        self._session = session
        self._portal = portal
        self._answers: dict[str | None, asyncio.Task[_Answer[Any]]] = {}
        self._timers: dict[str | None, asyncio.TimerHandle] = {}
        self._era = 0

    async def policy(self) -> Policy:
        return await self._get(None, self._fetch_policy)

    async def secret(self, credential: str) -> Mapping[str, str]:
        return await self._get(credential, partial(self._fetch_secret, credential))

    def forget(self) -> None:
        """An answer that is on its way may be older than the news, so nobody is given that either."""
        self._era += 1
        for key in [*self._answers]:
            self._drop(key)

    def forget_failures(self) -> None:
        for key, task in [*self._answers.items()]:
            if task.done() and isinstance(task.result().value, WireError):
                self._drop(key)

    async def _get(self, key: str | None, fetch: Callable[[], Awaitable[_Answer[T]]]) -> T:
        while True:
            era = self._era
            if key not in self._answers:
                self._answers[key] = asyncio.create_task(self._keep(key, fetch))
            answer: _Answer[T] = await asyncio.shield(self._answers[key])
            if era == self._era:
                if isinstance(answer.value, WireError):
                    raise WireError(answer.value.code, answer.value.message)
                return answer.value

    async def _keep(self, key: str | None, fetch: Callable[[], Awaitable[_Answer[T]]]) -> _Answer[T]:
        loop = asyncio.get_running_loop()
        since = loop.time()
        try:
            answer = await fetch()
        except WireError as error:
            since, answer = loop.time(), _Answer(error, _FAILURE_SECONDS)
        except (ValueError, LookupError, TypeError):
            answer = _Answer(WireError("unavailable", "The portal's answer made no sense."), _FAILURE_SECONDS)
        if self._answers.get(key) is asyncio.current_task():
            self._timers[key] = loop.call_at(since + answer.valid_for, self._drop, key)
        return answer

    def _drop(self, key: str | None) -> None:
        del self._answers[key]
        if timer := self._timers.pop(key, None):
            timer.cancel()

    async def _fetch_policy(self) -> _Answer[Policy]:
        try:
            policy = Policy.from_message(
                json.loads(await self._portal.read("gateway.policy", session=self._session))
            )
        except WireError as error:
            if error.code != "unknown_op":
                raise
            policy = Policy(valid_for=60)
        return _Answer(policy, float(policy.valid_for))

    async def _fetch_secret(self, credential: str) -> _Answer[Mapping[str, str]]:
        reply = await self._portal.call("gateway.secret", session=self._session, credential=credential)
        return _Answer(dict(reply["values"]), float(reply["valid_for"]))
