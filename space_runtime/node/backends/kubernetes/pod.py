"""One pod as the API server reports it: whether it runs yet, and why it is gone."""

import asyncio
import re
from contextlib import suppress

from space_runtime.node.backends.base import BackendError
from space_runtime.node.backends.kubernetes.api import Api, ClusterError, Object
from space_runtime.node.backends.kubernetes.specs import SANDBOX

# A watch that a network has silently dropped looks like one with no news.
_WATCH_SECONDS = 120
_RETRY_SECONDS = 1
# After one container has ended, the other follows, and only then is the cause known.
# A busy kubelet takes many seconds over that.
_LAST_WORD_SECONDS = 30
_CANNOT_PULL = ("ErrImagePull", "ImagePullBackOff", "InvalidImageName")
_CANNOT_START = (
    "CreateContainerConfigError",
    "CreateContainerError",
    "PostStartHookError",
    "RunContainerError",
)
# They would leave no room for the cause.
_DIGEST = re.compile(r"[@ ]sha256:[0-9a-f]{64}")


class CannotPull(BackendError):
    pass


class Pod:
    def __init__(self, api: Api, name: str) -> None:
        self.name = name
        self.gone = asyncio.Event()
        self.why_gone: str | None = None
        self._api = api
        self._state: Object = {"metadata": {}, "status": {}}
        self._news = asyncio.Event()
        self._following: asyncio.Task[None] | None = None

    @property
    def addresses(self) -> list[str]:
        return [each["ip"] for each in self._state["status"].get("podIPs", ())]

    def follow(self) -> None:
        """Once it exists. While the cluster is out of reach, it counts as alive."""
        self._following = asyncio.create_task(self._follow())

    def end(self, why: str | None = None) -> None:
        if not self.gone.is_set():
            self.why_gone = why
            self.gone.set()
            self._news.set()
            if self._following:
                self._following.cancel()

    async def until_running(self, seconds: float) -> None:
        with suppress(TimeoutError):
            async with asyncio.timeout(seconds):
                while not self._has_started():
                    self._news.clear()
                    await self._news.wait()
                return
        raise BackendError(f"The pod did not start within {seconds:g} seconds. {self._hindrance()}".strip())

    def _has_started(self) -> bool:
        if self.gone.is_set():
            raise BackendError(
                f"The pod ended as it started. {self.why_gone or ''} {self._hindrance()}".strip()
            )
        reasons = {each.get("reason") for each in self._containers("waiting").values()}
        if not reasons.isdisjoint(_CANNOT_PULL):
            raise CannotPull(f"The cluster could not pull the pod's image. {self._hindrance()}")
        if not reasons.isdisjoint(_CANNOT_START):
            raise BackendError(f"The pod did not start. {self._hindrance()}")
        return self._state["status"].get("phase") == "Running" and bool(self.addresses)

    def _hindrance(self) -> str:
        """Only before any user's code has run: a sandbox can write its own container's last message."""
        containers = [*self._containers("waiting").values(), *self._containers("terminated").values()]
        conditions = [
            each for each in self._state["status"].get("conditions", ()) if each["status"] == "False"
        ]
        return next(
            (_sentence(each["message"]) for each in (*containers, *conditions) if "message" in each), ""
        )

    def _containers(self, state: str) -> dict[str, Object]:
        statuses = self._state["status"].get("containerStatuses", ())
        return {each["name"]: each["state"][state] for each in statuses if state in each["state"]}

    async def _follow(self) -> None:
        while True:
            with suppress(ClusterError, TimeoutError):
                async with asyncio.timeout(_WATCH_SECONDS):
                    async for state in self._api.follow_pod(self.name):
                        self._state = state
                        self._judge()
                return self.end(self._cause() or "The session's pod was evicted or deleted.")
            await asyncio.sleep(_RETRY_SECONDS)

    def _judge(self) -> None:
        self._news.set()
        has_ended = self._state["status"].get("phase") in ("Failed", "Succeeded")
        if has_ended or "deletionTimestamp" in self._state["metadata"]:
            self.end(self._cause())
        elif self._containers("terminated"):
            asyncio.get_running_loop().call_later(_LAST_WORD_SECONDS, lambda: self.end(self._cause()))

    def _cause(self) -> str | None:
        status = self._state["status"]
        conditions = {each["type"]: each for each in status.get("conditions", ()) if each["status"] == "True"}
        if eviction := (status if status.get("reason") == "Evicted" else conditions.get("DisruptionTarget")):
            return f"The session's pod was evicted. {_sentence(eviction.get('message', ''))}".strip()
        if "deletionTimestamp" in self._state["metadata"]:
            return "The session's pod was deleted."
        if self._containers("terminated").get(SANDBOX, {}).get("reason") == "OOMKilled":
            return "The session's pod reached its memory limit, and the cluster ended it."
        return _sentence(status.get("message", "")) or None


def _sentence(message: str) -> str:
    text = _DIGEST.sub("", " ".join(message.split()))[:400].rstrip(".")
    return f"{text}." if text else ""
