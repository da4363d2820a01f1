"""The database itself refuses to change an entry, or to delete one while its tenant exists.

These are no migration: SQLite rebuilds a table to alter it, which drops its triggers and trips over others'.
"""

from typing import Any

from django.db import connections

_REFUSE = "BEGIN SELECT RAISE(ABORT, 'The audit log is append-only.'); END"
_TRIGGERS = {
    "audit_no_update": "BEFORE UPDATE ON tenants_auditentry",
    "audit_no_delete": "BEFORE DELETE ON tenants_auditentry "
    "WHEN EXISTS (SELECT 1 FROM tenants_tenant WHERE id = OLD.tenant_id)",
}


def lift(using: str, plan: list[Any], **_: Any) -> None:
    if plan:
        with connections[using].cursor() as cursor:
            for name in _TRIGGERS:
                cursor.execute(f"DROP TRIGGER IF EXISTS {name}")


def install(using: str = "default", **_: Any) -> None:
    with connections[using].cursor() as cursor:
        for name, when in _TRIGGERS.items():
            cursor.execute(f"CREATE TRIGGER IF NOT EXISTS {name} {when} {_REFUSE}")
