"""What a session may use, and the bounds of what may be asked for."""

from typing import NamedTuple


class Bounds(NamedTuple):
    default: int | None
    least: float
    most: int
    # The name by which a node says how it enforces this limit, and that it struck.
    resource: str


YEAR = 365 * 24 * 3600

LIMITS = {
    "memory_mb": Bounds(2048, 128, 1024 * 1024, "memory"),
    "cpus": Bounds(2, 0.1, 256, "cpu"),
    "processes": Bounds(512, 16, 32768, "processes"),
    "disk_mb": Bounds(10240, 16, 4 * 1024 * 1024, "disk"),
    "run_seconds": Bounds(None, 1, YEAR, "time"),
}

IDLE_SECONDS = 1800
COMMAND_SECONDS = 300
MAX_COMMAND_SECONDS = 7 * 24 * 3600
# Linux refuses a single argument of 128 KiB.
MAX_COMMAND_BYTES = 100_000
MAX_ENV_BYTES = 64 * 1024
MAX_LABELS = 64
MAX_METADATA_BYTES = 4096
MAX_METADATA_NAMES = 64
MAX_PATH_BYTES = 4095
# Of standard output and of standard error each, when they are collected into one reply.
MAX_OUTPUT_BYTES = 4 * 1024 * 1024
MAX_GRANTS = 50
MAX_SESSION_RULES = 200
MAX_EVENTS = 1000
# Memory is saved less often once a save stalls a session for longer than both of these.
MAX_STALL_SECONDS = 0.5
MAX_STALL_SHARE = 0.02


def default_limits() -> dict[str, float | None]:
    return {name: bounds.default for name, bounds in LIMITS.items()}
