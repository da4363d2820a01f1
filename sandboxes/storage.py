"""How much room is left for history, under a tenant's quota and on the store's disk."""

from collections.abc import Iterable
from dataclasses import dataclass
from uuid import UUID

from django.conf import settings

from sandboxes import vaults
from tenants.models import Tenant

_MIB = 2**20
# An image also holds the state of the sandbox's kernel.
_OVERHEAD_MB = 64
_NEAR_QUOTA = 0.9
# Thinning goes on to well below the warning, or it would start again at the next snapshot.
_THIN_TO = 0.8

_memory_in_use: dict[UUID, int] = {}


def note_usage(node_id: UUID, memory_mb: Iterable[float]) -> None:
    """Of each session whose memory a pause would save."""
    _memory_in_use[node_id] = int(sum(each + _OVERHEAD_MB for each in memory_mb) * _MIB)


def forget_usage(node_id: UUID) -> None:
    _memory_in_use.pop(node_id, None)


def _pause_room(node_id: UUID | None = None) -> int:
    # A pause writes memory once as an image, and at worst once more into the store.
    return 2 * (_memory_in_use.get(node_id, 0) if node_id else sum([*_memory_in_use.values()]))


def keep_free(node_id: UUID | None = None) -> int:
    """What any save but a pause must leave of the disk: of that node's too, if a node saves."""
    return _pause_room(node_id) + int(settings.SPACE_DISK_RESERVE_MB * _MIB / 4)


def free_bytes() -> int:
    return vaults.store().blobs.free_bytes()


@dataclass(frozen=True)
class Room:
    stored: int
    quota: int | None
    # What would be free after every running session had paused.
    spare: int
    reserve: int

    @classmethod
    def of(cls, tenant: Tenant) -> "Room":
        spare = free_bytes() - _pause_room()
        return cls(tenant.stored_bytes, tenant.quota_bytes, spare, int(settings.SPACE_DISK_RESERVE_MB * _MIB))

    @property
    def over_quota(self) -> bool:
        return self.quota is not None and self.stored >= self.quota

    def for_memory(self, memory_mb: float = 0) -> bool:
        return not self.over_quota and self.spare - 2 * memory_mb * _MIB >= self.reserve

    @property
    def for_files(self) -> bool:
        return self.spare >= self.reserve / 4

    @property
    def quota_excess(self) -> int:
        """The bytes that thinning should free; 0 unless the quota is near."""
        if self.quota is None or self.stored < self.quota * _NEAR_QUOTA:
            return 0
        return self.stored - int(self.quota * _THIN_TO)

    @property
    def disk_excess(self) -> int:
        return max(2 * self.reserve - self.spare, 0)

    @property
    def warning(self) -> str | None:
        """It holds no figure, so that it changes only when the situation does."""
        if not self.for_files:
            return "The server's disk is full. Automatic snapshots have stopped, to leave room for pauses."
        if not self.for_memory():
            cause = (
                "The storage quota is used up." if self.over_quota else "The server's disk is almost full."
            )
            return f"{cause} Rolling snapshots save only files, and older ones are losing their memory."
        if self.quota_excess or self.disk_excess:
            cause = (
                "The server's disk is filling up."
                if self.disk_excess
                else "The storage quota is nearly used up."
            )
            return f"{cause} Older rolling snapshots are losing their memory, and keep their files."
        return None
