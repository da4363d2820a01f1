"""Shows a folder or the start of a file, whether live or saved."""

import posixpath
from collections.abc import Callable
from pathlib import PurePosixPath

from rest_framework import serializers

from sandboxes.actions.editing import MAX_EDITED_BYTES, first_bytes
from sandboxes.api.fields import Path
from sandboxes.api.files import FolderQuery
from sandboxes.models import Session
from sandboxes.pages.frame import Panel
from sandboxes.previews.preview import PREVIEW_BYTES, preview_of
from sandboxes.stored_files import Download, Listing, absolute
from tenants.access import PageRequest
from tenants.api.serializers import query, validated
from tenants.errors import SpaceError
from tenants.pages import tags

ENTRIES_PER_PAGE = 200


class PageQuery(FolderQuery):
    after = Path(required=False)
    view = serializers.ChoiceField(["source"], required=False)


def browse(
    request: PageRequest,
    session: Session,
    list_folder: Callable[..., Listing],
    read: Callable[[str], Download],
    file_url: str,
) -> Panel:
    """`file_url` is where the REST API has these files."""
    fields = validated(PageQuery, query(request))
    path, after = "/" + posixpath.normpath(absolute(fields["path"])).lstrip("/"), fields.get("after")
    steps = [*reversed(PurePosixPath(path).parents), PurePosixPath(path)]
    crumbs = [{"name": step.name or "/", "path": str(step)} for step in steps]
    place = {"path": path, "crumbs": crumbs, "file_url": file_url}
    try:
        listing = list_folder(path, after=after, limit=ENTRIES_PER_PAGE)
    except SpaceError as error:
        if error.code != "not_a_folder":
            raise
        download = read(path)
        entry, source = download.entry, "view" in fields
        start = first_bytes(session, download, PREVIEW_BYTES)
        preview = preview_of(
            path, entry.size, start, source=source, page_url=request.path, image_url=f"{file_url}/image"
        )
        too_large = "This file is too large to edit here." if entry.size > MAX_EDITED_BYTES else ""
        return "sandboxes/file.html", {
            **place,
            "entry": entry,
            "preview": preview,
            "source": source,
            "too_large": too_large,
        }
    return "sandboxes/folder.html", {
        **place,
        "entries": sorted(listing.entries, key=lambda entry: entry.type != "folder"),
        "first_page": after and request.path + tags.query(path=path),
        "next_page": listing.more and request.path + tags.query(path=path, after=listing.entries[-1].name),
    }
