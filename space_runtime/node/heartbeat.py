"""What a node says on each link: hello, and then that it is still there, which renews its lease."""

import asyncio
from collections.abc import Callable
from dataclasses import dataclass, field

from space_runtime.node.fence import Fence, now
from space_runtime.wire import Channel, Message, WireError

_BEATS_A_LEASE = 12
_MOST_SECONDS_BETWEEN = 5
# Unanswered for this share of the lease, the node dials again, and may reach another portal in time.
_PATIENCE = 1 / 4
_FIRST_ANSWER_SECONDS = 15
_PREPARING_SECONDS = 5


@dataclass
class Heartbeat:
    fence: Fence
    hello: Callable[[], Message]
    health: Callable[[], Message]
    # Told the portal's terms, with each answer that has them.
    on_terms: Callable[[Message], None]
    ready: asyncio.Event = field(default_factory=asyncio.Event)

    async def converse(self, channel: Channel) -> None:
        while not self.ready.is_set():
            await self._ask(channel, "terms", _FIRST_ANSWER_SECONDS)
            await asyncio.wait(
                [waiting := asyncio.create_task(self.ready.wait())], timeout=_PREPARING_SECONDS
            )
            waiting.cancel()
        lease = await self._renew(channel, "hello", _FIRST_ANSWER_SECONDS, **self.hello())
        while lease is not None:
            await asyncio.sleep(min(lease / _BEATS_A_LEASE, _MOST_SECONDS_BETWEEN))
            lease = await self._renew(channel, "beat", lease * _PATIENCE)

    async def _renew(self, channel: Channel, op: str, seconds: float, **args: object) -> float | None:
        asked_at = now()
        answer = await self._ask(channel, op, seconds, health=self.health(), **args)
        lease: float | None = answer.get("lease")
        self.fence.renew(asked_at, lease)
        return lease

    async def _ask(self, channel: Channel, op: str, seconds: float, **args: object) -> Message:
        try:
            answer = await asyncio.wait_for(channel.call(op, **args), seconds)
        except TimeoutError:
            raise WireError("unavailable", "The portal did not answer.") from None
        if "terms" in answer:
            self.on_terms(answer["terms"])
        return answer
