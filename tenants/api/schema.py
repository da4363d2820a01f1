"""What the OpenAPI document says of every route: how to authenticate, and how errors look."""

from typing import Any

from drf_spectacular.extensions import OpenApiAuthenticationExtension

_ERROR = {
    "type": "object",
    "required": ["error"],
    "properties": {
        "error": {
            "type": "object",
            "required": ["code", "message"],
            "properties": {
                "code": {"type": "string", "description": "Stable; for programs."},
                "message": {"type": "string", "description": "For people."},
                "field": {"type": "string", "description": "The field to blame, if there is one."},
                "quota": {"type": "string", "description": "The quota that refused, if one did."},
                "limit": {"type": "number", "description": "That quota's value."},
                "used": {"type": "number", "description": "How much of it is in use."},
            },
        }
    },
}


class KeyScheme(OpenApiAuthenticationExtension):  # type: ignore[no-untyped-call]
    target_class = "tenants.api.authentication.KeyAuthentication"
    name = "apiKey"

    def get_security_definition(self, auto_schema: Any) -> dict[str, str]:
        return {"type": "http", "scheme": "bearer"}


class CookieScheme(OpenApiAuthenticationExtension):  # type: ignore[no-untyped-call]
    """Left out: the cookie is for the portal's own pages, and its name differs between installations."""

    target_class = "tenants.api.authentication.CookieAuthentication"
    name: list[str] = []

    def get_security_requirement(self, auto_schema: Any) -> list[Any]:
        return []

    def get_security_definition(self, auto_schema: Any) -> list[Any]:
        return []


def add_error_replies(result: dict[str, Any], **_: Any) -> dict[str, Any]:
    result["components"].setdefault("schemas", {})["Error"] = _ERROR
    content = {"application/json": {"schema": {"$ref": "#/components/schemas/Error"}}}
    for operations in result["paths"].values():
        for operation in operations.values():
            operation["responses"].setdefault("default", {"description": "An error.", "content": content})
    return result
