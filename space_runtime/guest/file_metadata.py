"""Names and values that belong to a file.

They are extended attributes where the file system has those. gVisor's root has none, so there one file holds
them all, by path: it follows the file calls, and not what a command moves.
"""

import errno
import json
import os
from contextlib import suppress
from pathlib import Path

from space_runtime.wire import WireError

_PREFIX = "user.e2b."
_TABLE = Path("/var/lib/space/file-metadata.json")
_MAX_TABLE_BYTES = 4 * 1024 * 1024

Table = dict[str, dict[str, str]]


def load() -> Table:
    with suppress(OSError, ValueError, RecursionError):
        if _TABLE.is_file() and isinstance(table := json.loads(_TABLE.read_bytes()[:_MAX_TABLE_BYTES]), dict):
            return table
    return {}


def _store(table: Table) -> None:
    if len(text := json.dumps(table)) > _MAX_TABLE_BYTES:
        raise WireError("too_large", "The session's files have too much metadata.")
    _TABLE.parent.mkdir(parents=True, exist_ok=True)
    (draft := _TABLE.with_suffix(".new")).write_text(text)
    draft.replace(_TABLE)


def _attributes(path: str) -> list[str]:
    with suppress(OSError):
        return [name for name in os.listxattr(path) if name.startswith(_PREFIX)]
    return []


def read(path: str, table: Table) -> dict[str, str]:
    found = dict(table.get(os.path.realpath(path), {})) if table else {}
    for name in _attributes(path):
        with suppress(OSError):
            found[name.removeprefix(_PREFIX)] = os.getxattr(path, name).decode(errors="replace")
    return found


def write(path: str, values: dict[str, str]) -> None:
    """In place of all that it had. `path` has no symlink in it."""
    for name in _attributes(path):
        os.removexattr(path, name)
    try:
        for name, value in values.items():
            os.setxattr(path, _PREFIX + name, value.encode())
        values = {}
    except OSError as error:
        if error.errno != errno.EOPNOTSUPP:
            raise
    if (table := load()).pop(path, None) or values:
        _store(table | ({path: values} if values else {}))


def _in_real_folder(path: str) -> str:
    return os.path.join(os.path.realpath(os.path.dirname(path)), os.path.basename(path))


def follow(old: str, new: str | None) -> None:
    """After a move, or with no `new` after a deletion."""
    if table := load():
        old, new = _in_real_folder(old), new and _in_real_folder(new)
        moved = {path: table[path] for path in table if f"{path}/".startswith(f"{old}/")}
        after = {path: values for path, values in table.items() if path not in moved and path != new}
        after |= {new + path.removeprefix(old): values for path, values in moved.items() if new}
        if after != table:
            _store(after)
