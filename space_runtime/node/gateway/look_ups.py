"""One session's DNS look-ups.

npm opens a connection for each package. A resolver drops some of so many questions, and each costs 5 s.
Sessions share no answers, so none can tell by timing where another has been.
"""

import asyncio
from collections.abc import Callable
from functools import partial

from space_runtime.node.gateway import limits

Answer = asyncio.Future[list[str]]


class LookUps:
    def __init__(self) -> None:
        self._turns = asyncio.Semaphore(limits.MAX_LOOK_UPS)
        self._answers: dict[str, Answer] = {}

    async def addresses(self, host: str, ask: Callable[[str], Answer]) -> list[str]:
        """Unchecked, since what may be dialled depends on the port and the rule."""
        if host not in self._answers:
            await self._turns.acquire()
            if host in self._answers:
                self._turns.release()
            else:
                self._answers[host] = ask(host)
                # A client that gives up doesn't free the thread, so it doesn't free its turn either.
                self._answers[host].add_done_callback(partial(self._answered, host))
        return await asyncio.shield(self._answers[host])

    def _answered(self, host: str, answer: Answer) -> None:
        self._turns.release()
        if answer.cancelled() or answer.exception():
            del self._answers[host]
        else:
            answer.get_loop().call_later(limits.ANSWER_SECONDS, self._answers.pop, host)
