from typing import Any


class ClientError(Exception):
    """The message is for people: it says the cause and what to do."""


class Unreachable(ClientError):
    """The portal gave no answer, or not a whole one."""


class ApiError(ClientError):
    """The portal refused. `code` is stable, and `status` is None for an error in the middle of a stream."""

    def __init__(self, details: dict[str, Any], status: int | None = None) -> None:
        super().__init__(details, status)
        self.status = status
        self.code: str = details["code"]
        self.message: str = details["message"]
        self.field: str | None = details.get("field")
        self.details = details

    def __str__(self) -> str:
        return self.message


class RunFailed(ClientError):
    """A command, cell or build did not succeed."""
