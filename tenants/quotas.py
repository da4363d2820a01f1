"""The quotas that hold for a tenant, and how one refuses."""

from dataclasses import dataclass
from uuid import UUID

from django.conf import settings
from django.db.models import QuerySet

from tenants.errors import SpaceError
from tenants.models import Quotas, StorageMeter, Tenant
from tenants.prepared import prepared


@dataclass(frozen=True)
class Kind:
    name: str
    title: str
    unit: str
    setting: str
    most: int

    @property
    def default(self) -> float | None:
        return plain(getattr(settings, self.setting)) or None

    def words(self, value: float) -> str:
        return f"{plain(value):,} {self.unit}".strip()


SESSIONS = Kind("sessions", "Running sessions", "", "SPACE_QUOTA_SESSIONS", 10**6)
MEMORY = Kind("memory_mb", "Memory", "MiB", "SPACE_QUOTA_MEMORY_MB", 10**12)
CPUS = Kind("cpus", "CPUs", "", "SPACE_QUOTA_CPUS", 10**6)
STORAGE = Kind("storage_mb", "Storage", "MiB", "SPACE_STORAGE_QUOTA_MB", 10**12)
REQUESTS = Kind("requests_per_minute", "Requests a minute", "", "SPACE_QUOTA_REQUESTS_PER_MINUTE", 10**6)
KINDS = (SESSIONS, MEMORY, CPUS, STORAGE, REQUESTS)


class QuotaExceeded(SpaceError):
    """A 429 if waiting can help, and otherwise a 409."""

    code = "quota_exceeded"

    def __init__(self, kind: Kind, limit: float, used: float, advice: str, retry_after: int | None) -> None:
        figures = f"{kind.words(limit)}, with {kind.words(used)} in use"
        super().__init__(
            f"The tenant's quota `{kind.name}` is {figures}. {advice}",
            code="rate_limited" if kind == REQUESTS else None,
            status=429 if retry_after else 409,
            retry_after=retry_after,
        )
        self.details = {"quota": kind.name, "limit": plain(limit), "used": plain(used)}


def plain(value: float) -> float:
    """Whole numbers without a point, and no noise from adding tenths."""
    value = round(value, 3)
    return int(value) if value == int(value) else value


def own_value(tenant: Tenant, kind: Kind) -> float | None:
    """As the operator set it: None takes the server's default, and 0 is no quota."""
    if kind == STORAGE:
        return tenant.storage_quota_mb
    quotas: Quotas | None = getattr(tenant, "quotas", None)
    value = getattr(quotas, kind.name, None)
    return None if value is None else plain(value)


def limit_of(tenant: Tenant, kind: Kind) -> float | None:
    own = own_value(tenant, kind)
    return kind.default if own is None else own or None


def locked(tenant_id: UUID) -> Tenant | None:
    """In a transaction. Until it ends, nobody else counts this tenant's use, or changes its quotas.

    SQLite ignores the lock and needs none: its transactions run one at a time.
    """
    return _locked.first(tenant_id)


@prepared
def _locked(tenant_id: UUID) -> QuerySet[Tenant]:
    return Tenant.objects.select_for_update().filter(pk=tenant_id)


def counted_bytes(tenant: Tenant) -> int:
    leaving = StorageMeter.objects.filter(tenant=tenant).values_list("leaving_bytes", flat=True).first()
    return max(0, tenant.stored_bytes - (leaving or 0))
