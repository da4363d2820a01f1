"""Turns every failure into `{"error": {"code", "message"}}`, plus `field` when one is to blame."""

import logging
from collections.abc import Iterator, Mapping
from itertools import islice
from typing import Any

from django.conf import settings
from django.core.exceptions import PermissionDenied, RequestDataTooBig, TooManyFieldsSent
from django.db import DataError, InterfaceError, OperationalError
from django.http import Http404, HttpResponse
from rest_framework import exceptions
from rest_framework.settings import api_settings

from tenants.api.formats import encode_json
from tenants.errors import Forbidden, Invalid, NotFound, SpaceError, TooLarge, Unauthenticated, Unavailable

log = logging.getLogger(__name__)

_MAX_COMPLAINTS = 10
_MAX_FIELD_NAME = 200


def error_response(error: SpaceError) -> HttpResponse:
    body = {"code": error.code, "message": error.message} | ({"field": error.field} if error.field else {})
    whole = {**body, **error.details}
    headers = error.headers | ({"WWW-Authenticate": "Bearer"} if error.status == 401 else {})
    return HttpResponse(
        encode_json({"error": whole}), status=error.status, content_type="application/json", headers=headers
    )


def handle_exception(exception: Exception, context: Mapping[str, Any]) -> HttpResponse | None:
    """Anything unforeseen goes on to Django, which logs it and answers with a JSON 500."""
    error = as_space_error(exception)
    if error is None:
        return None
    response = error_response(error)
    # Django would log a foreseen 503 as a fault.
    vars(response)["_has_been_logged"] = error.status != 500
    return response


def as_space_error(exception: Exception) -> SpaceError | None:
    match exception:
        case SpaceError():
            return exception
        case exceptions.ValidationError():
            complaints = list(islice(_complaints(exception.detail), _MAX_COMPLAINTS))
            message = " ".join(f"{field}: {text}" if field else text for field, text in complaints)
            return Invalid(message, field=next((field for field, _ in complaints), None))
        case exceptions.NotAuthenticated() | exceptions.AuthenticationFailed():
            return Unauthenticated("Send an API key in the header `Authorization: Bearer KEY`.")
        case exceptions.APIException():
            return SpaceError(
                str(exception.detail), code=exception.default_code, status=exception.status_code
            )
        case OperationalError() | InterfaceError() if settings.SPACE_ON_POSTGRESQL:
            log.error("The database failed: %r", exception)
            message = "The portal can't reach its database. The work may have been done in part."
            return Unavailable(message, code="database_unavailable", retry_after=5)
        case DataError():  # PostgreSQL is stricter than SQLite.
            log.warning("The database refused a value.", exc_info=exception)
            return Invalid("A value holds NUL, or is too long or too large.")
        case Http404():
            return NotFound("Not found.")
        case PermissionDenied():
            return Forbidden("You may not do this.")
        case RequestDataTooBig() | TooManyFieldsSent():
            return TooLarge("The request has too much data or too many fields.")
    return None


def _complaints(detail: Any, field: str = "") -> Iterator[tuple[str, str]]:
    if isinstance(detail, dict):
        for name, inner in detail.items():
            step = "" if name == api_settings.NON_FIELD_ERRORS_KEY else str(name)[:_MAX_FIELD_NAME]
            yield from _complaints(inner, ".".join(filter(None, (field, step))))
    elif isinstance(detail, list):
        for index, inner in enumerate(detail):
            yield from _complaints(inner, field if isinstance(inner, str) else f"{field}.{index}")
    else:
        yield field, str(detail)
