"""The database itself refuses to change an entry, or to delete one while its tenant exists.

These are no migration: SQLite rebuilds a table to alter it, which drops its triggers and trips over others'.
"""

from typing import Any

from django.db import connections

_REFUSAL = "'The audit log is append-only.'"
_TENANT_EXISTS = "EXISTS (SELECT 1 FROM tenants_tenant WHERE id = OLD.tenant_id)"
_ABORT = f"BEGIN SELECT RAISE(ABORT, {_REFUSAL}); END"
_INSTALL = {
    "sqlite": [
        f"CREATE TRIGGER IF NOT EXISTS audit_no_update BEFORE UPDATE ON tenants_auditentry {_ABORT}",
        "CREATE TRIGGER IF NOT EXISTS audit_no_delete BEFORE DELETE ON tenants_auditentry "
        f"WHEN {_TENANT_EXISTS} {_ABORT}",
    ],
    "postgresql": [
        "CREATE OR REPLACE FUNCTION guard_audit() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN "
        f"IF TG_OP = 'DELETE' THEN IF NOT {_TENANT_EXISTS} THEN RETURN OLD; END IF; END IF; "
        f"RAISE integrity_constraint_violation USING MESSAGE = {_REFUSAL}; END $$",
        "CREATE OR REPLACE TRIGGER audit_no_change BEFORE UPDATE OR DELETE ON tenants_auditentry "
        "FOR EACH ROW EXECUTE FUNCTION guard_audit()",
        "CREATE OR REPLACE TRIGGER audit_no_truncate BEFORE TRUNCATE ON tenants_auditentry "
        "EXECUTE FUNCTION guard_audit()",
    ],
}
_LIFT = {
    "sqlite": ["DROP TRIGGER IF EXISTS audit_no_update", "DROP TRIGGER IF EXISTS audit_no_delete"],
    # Its tables are altered in place, and portals may be serving meanwhile.
    "postgresql": [],
}


def lift(using: str, plan: list[Any], **_: Any) -> None:
    if plan:
        _run(_LIFT, using)


def install(using: str = "default", **_: Any) -> None:
    _run(_INSTALL, using)


def _run(statements: dict[str, list[str]], using: str) -> None:
    with connections[using].cursor() as cursor:
        for statement in statements[connections[using].vendor]:
            cursor.execute(statement)
