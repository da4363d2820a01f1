"""Reading a file as text, and saving it again in the form that it had."""

import asyncio
import hashlib
from collections.abc import AsyncIterator
from dataclasses import dataclass

from sandboxes import links, vaults
from sandboxes.actions import files
from sandboxes.failures import explain
from sandboxes.models import Session
from sandboxes.stored_files import Download
from space_runtime.store.text import Text, decode
from space_runtime.wire import WireError
from tenants.coordination import turns
from tenants.errors import Conflict, Invalid, SpaceError, TooLarge

MAX_EDITED_BYTES = 2**20
# For the whole read, which a guest could otherwise drag out byte by byte.
READ_SECONDS = 60


@dataclass(frozen=True)
class Document:
    text: Text
    version: str


def first_bytes(session: Session, download: Download, limit: int) -> bytes:
    """One byte more than `limit` tells that the file goes on."""
    kept = bytearray()

    async def take(chunks: AsyncIterator[bytes]) -> None:
        async for chunk in chunks:
            kept.extend(chunk)
            if len(kept) > limit:
                break

    async def take_in_time(chunks: AsyncIterator[bytes]) -> None:
        try:
            await asyncio.wait_for(take(chunks), READ_SECONDS)
        except TimeoutError:
            raise WireError("unresponsive", "The sandbox took too long to send the file.") from None

    if isinstance(download.chunks, AsyncIterator):
        try:
            links.wait_for(session.node_id).run(take_in_time(download.chunks))
        except WireError as error:
            raise explain(error, session) from None
    else:
        with vaults.reading():
            while len(kept) <= limit and (chunk := next(download.chunks, None)) is not None:
                kept.extend(chunk)
    return bytes(kept[: limit + 1])


def read_text(session: Session, path: str, *, wake: bool = True) -> Document:
    return _document(first_bytes(session, files.read_file(session, path, wake=wake), MAX_EDITED_BYTES))


def save_text(session: Session, path: str, *, text: str, version: str) -> Document:
    """Refuses if the file is no longer the `version` that was read."""
    # Of two people who save one version at once, the second must find it changed.
    with turns.alone(f"editing {session.pk}"):
        try:
            current = first_bytes(session, files.read_file(session, path), MAX_EDITED_BYTES)
        except SpaceError as error:
            if error.code != "not_found":
                raise
            raise Conflict(
                "The file was deleted or moved meanwhile. Nothing was saved.", code="changed"
            ) from None
        if _version(current) != version:
            raise Conflict(
                "The file has changed since you opened it, so nothing was saved. "
                "Copy your edits and open it again.",
                code="changed",
            )
        original = _document(current).text
        data = _encode(original, text)
        _check_size(data)
        files.write_file(session, path, data)
    return Document(decode(data) or original, _version(data))


def _encode(original: Text, text: str) -> bytes:
    try:
        return original.encode_like(text)
    except UnicodeEncodeError as error:
        line = Text(error.object[: error.start]).editable.count("\n") + 1
        character = error.object[error.start]
        message = f"Line {line} holds {character!r}, which this file's encoding, {original.encoding}, lacks."
        raise Invalid(message, field="text") from None


def _document(data: bytes) -> Document:
    _check_size(data)
    if (text := decode(data)) is None or text.damaged:
        reason = "holds bytes that aren't valid UTF-8, which editing would lose" if text else "isn't text"
        raise SpaceError(f"This file {reason}.", code="not_text", status=415)
    return Document(text, _version(data))


def _check_size(data: bytes) -> None:
    if len(data) > MAX_EDITED_BYTES:
        raise TooLarge(f"Only a file of up to {MAX_EDITED_BYTES:,} bytes can be edited as text.")


def _version(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()
