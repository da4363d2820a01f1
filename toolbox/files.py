"""Tools for a session's files."""

import io

from rest_framework import serializers

from sandboxes.actions import editing, files
from sandboxes.api.fields import ExactText, Path
from sandboxes.models import Session
from sandboxes.stored_files import HOME
from space_runtime.store.text import decode
from tenants.errors import Invalid
from tenants.models import Member
from tenants.rights import Right
from toolbox.answers import MAX_IMAGE_BYTES, MAX_TEXT, Answer, as_image, shortened
from toolbox.tool import InSession, tool

_LISTED = 200
_ROOM = MAX_TEXT - 200


class _Reading(InSession):
    path = Path()
    first_line = serializers.IntegerField(default=1, min_value=1)


class _Writing(InSession):
    path = Path()
    text = ExactText(allow_blank=True)


class _Listing(InSession):
    path = Path(default=HOME)


@tool(_Reading, Right.READ, "GET /files")
def read_file(member: Member, session: Session, path: str, first_line: int) -> Answer | str:
    """Read a text file, a part at a time, or look at an image."""
    download = files.read_file(session, path, wake=member.may(Right.WORK))
    content = editing.first_bytes(session, download, MAX_IMAGE_BYTES)
    if image := as_image(content):
        return Answer(download.entry.path, [image])
    cut = len(content) > MAX_IMAGE_BYTES
    if (text := decode(content[:MAX_IMAGE_BYTES], whole=not cut)) is None:
        raise Invalid(f"This file of {download.entry.size:,} bytes is neither text nor a small image.")
    lines = io.StringIO(text.content, newline="").readlines()
    kept = ""
    for number, line in enumerate(lines[first_line - 1 :], start=first_line):
        if kept and len(kept) + len(line) > _ROOM:
            return f"{kept}[It goes on. Ask for first_line {number}.]"
        kept += shortened(line, _ROOM)
    if cut:
        return f"{kept}\n[Only the first {MAX_IMAGE_BYTES >> 20} MiB can be read here. Use a command.]"
    return kept or f"[The file has {len(lines)} lines.]"


@tool(_Writing, Right.WORK, "PUT /files")
def write_file(member: Member, session: Session, path: str, text: str) -> str:
    """Write a text file, in place of any that is there. Missing folders are made."""
    entry = files.write_file(session, path, text.encode())
    return f"Wrote {entry.size} bytes to {entry.path}."


@tool(_Listing, Right.READ, "GET /files/list")
def list_files(member: Member, session: Session, path: str) -> str:
    """List one folder."""
    listing = files.list_folder(session, path, limit=_LISTED, wake=member.may(Right.WORK))
    endings = {"folder": "/", "file": " ({0.size} bytes)", "link": " -> {0.target}"}
    lines = [each.name + endings.get(each.type, "").format(each) for each in listing.entries]
    more = [f"[These are the first {_LISTED}. Use a command for the rest.]"] if listing.more else []
    return "\n".join(lines + more) or "The folder is empty."
