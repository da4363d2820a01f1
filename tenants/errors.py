"""Errors that a caller is meant to see. Raise one anywhere: the API and the pages both show it."""


class SpaceError(Exception):
    """The code is stable and for programs. The message is for people: say the cause and what to do."""

    status = 500
    code = "internal"

    def __init__(
        self,
        message: str,
        *,
        code: str | None = None,
        status: int | None = None,
        field: str | None = None,
        retry_after: int | None = None,
    ) -> None:
        super().__init__(message)
        self.message = message
        self.code = code or self.code
        self.status = status or self.status
        self.field = field
        self.details: dict[str, object] = {}  # Further fields of the error, for programs.
        self.headers = {"Retry-After": str(retry_after)} if retry_after else {}


class Invalid(SpaceError):
    status = 400
    code = "invalid"


class Unauthenticated(SpaceError):
    status = 401
    code = "unauthenticated"


class Forbidden(SpaceError):
    status = 403
    code = "forbidden"


class NotFound(SpaceError):
    """Also for another tenant's object, which must look like a missing one."""

    status = 404
    code = "not_found"


class Conflict(SpaceError):
    status = 409
    code = "conflict"


class TooLarge(SpaceError):
    status = 413
    code = "too_large"


class RateLimited(SpaceError):
    status = 429
    code = "rate_limited"


class Unavailable(SpaceError):
    status = 503
    code = "unavailable"
