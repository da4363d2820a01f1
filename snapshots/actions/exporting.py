"""A session's files, to take away. It needs no sandbox, so no quota or budget stands in its way."""

import zlib
from collections.abc import Iterator

from sandboxes import vaults
from sandboxes.models import Session
from sandboxes.stored_files import absolute
from snapshots.actions.changes import tree_now
from snapshots.models import Snapshot
from space_runtime.store import archives
from tenants import audit
from tenants.errors import NotFound

_GZIP = zlib.MAX_WBITS | 16


def export_files(session: Session, snapshot: Snapshot | None = None, path: str = "/") -> Iterator[bytes]:
    """As tar.gz. One that fails halfway lacks its end, so no tool takes it for whole."""
    if snapshot and snapshot.session_id != session.pk:
        raise NotFound("This session has no such snapshot.")
    files = vaults.files(session, snapshot.tree if snapshot else tree_now(session))
    with vaults.reading():
        pieces = archives.tar(files, absolute(path))
    at = snapshot.pk if snapshot else None
    audit.record(session.tenant, "session.exported", session, path=absolute(path), snapshot=at)
    return _compressed(pieces)


def _compressed(pieces: Iterator[bytes]) -> Iterator[bytes]:
    packer = zlib.compressobj(1, wbits=_GZIP)
    with vaults.reading():
        yield from filter(None, map(packer.compress, pieces))
    yield packer.flush()
