"""Users and groups. Kept light, since `sudo` imports it on every call."""

from contextlib import suppress


def look_up(table: str, name: str) -> list[str] | None:
    """A row of /etc/passwd or /etc/group, by name or `#id`. The C library would load template code."""
    with suppress(OSError), open(table, errors="replace") as lines:
        for fields in (line.rstrip("\n").split(":") for line in lines):
            if len(fields) >= 4 and fields[2].isdigit() and name in (fields[0], f"#{fields[2]}"):
                return fields
    return None
