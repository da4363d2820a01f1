"""`space audit verify`."""

from pathlib import Path
from uuid import UUID

from space_portal.environment import SettingError
from tenants.audit.verifying import Verdict, verify_export, verify_tenant
from tenants.models import Tenant


def check_database(tenant_id: UUID | None, checkpoint: str) -> int:
    if checkpoint and not tenant_id:
        raise SettingError("A checkpoint belongs to one tenant. Give its --tenant too.")
    tenants = Tenant.objects.order_by("created_at")
    chosen = list((tenants.filter(pk=tenant_id) if tenant_id else tenants).values_list("pk", flat=True))
    if tenant_id and not chosen:
        raise SettingError("No such tenant.")
    return max([_report(f"Tenant {each}", verify_tenant(each, checkpoint)) for each in chosen], default=0)


def check_export(path: Path, checkpoint: str, *, filtered: bool) -> int:
    try:
        with path.open("rb") as file:
            verdict = verify_export(file, checkpoint, whole=not filtered)
    except OSError as error:
        raise SettingError(f"{path} can't be read: {error.strerror}.") from None
    if not verdict.entries and not verdict.checkpoint and (verdict.problem or "").startswith("What follows"):
        raise SettingError(f"{path} is not an audit log in JSON Lines, as UTF-8. CSV can't be verified.")
    return _report(str(path), verdict)


def _report(what: str, verdict: Verdict) -> int:
    if verdict.problem:
        print(f"{what}: BROKEN. {verdict.problem}")
        return 1
    gaps = f" {verdict.skipped:,} others are not in it." if verdict.skipped else ""
    print(f"{what}: {verdict.entries:,} entries, intact.{gaps} Checkpoint: {verdict.checkpoint or 'none'}")
    return 0
