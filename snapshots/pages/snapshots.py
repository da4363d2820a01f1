from functools import partial
from uuid import UUID

from django.conf import settings
from django.http import HttpResponse
from django.shortcuts import render
from django.urls import reverse

from sandboxes import stored_files
from sandboxes.access import access_session, events_of
from sandboxes.actions import sessions
from sandboxes.api.serializers import SessionChangesSerializer
from sandboxes.models import EventKind, Session
from sandboxes.pages.browsing import browse
from sandboxes.pages.frame import Panel, panel
from snapshots.access import access_snapshot, landmarks_of, snapshots_of
from snapshots.actions import branches, moments, snapshots
from snapshots.api.serializers import ForkSerializer, NewSnapshotSerializer, SnapshotNameSerializer
from snapshots.models import Trigger
from snapshots.neighbours import with_first_authors
from tenants.access import PageRequest
from tenants.api.serializers import validated
from tenants.errors import NotFound
from tenants.pages.replies import done, go_to, newest_first, page
from tenants.rights import Right

_SHOWN = {"landmarks": "Landmarks", "memory": "With memory", "all": "All"}
_PREVIEWED_ROWS = 8


@panel("snapshots")
def snapshot_list(request: PageRequest, session: Session) -> Panel:
    """Automatic snapshots would bury the others, so they show only when asked for."""
    show = request.GET.get("show", "")
    if show == "all":
        rows = snapshots_of(session)
    elif show == "memory":
        rows = snapshots_of(session, memory=True)
    else:
        show, rows = "landmarks", landmarks_of(session)
    found = newest_first(request, rows)
    return "snapshots/list.html", {
        "snapshots": found,
        "rows": with_first_authors(session, found.items),
        "show": show,
        "choices": _SHOWN.items(),
    }


@panel("snapshots")
def file_browser(request: PageRequest, session: Session, snapshot_id: UUID) -> Panel:
    snapshot = access_snapshot(request.member, snapshot_id, need=Right.READ)
    files = snapshots.files_of(snapshot)
    list_folder, read = partial(stored_files.list_folder, files), partial(snapshots.read_file, snapshot)
    template, context = browse(request, session, list_folder, read, f"/api/v1/snapshots/{snapshot.pk}/files")
    return template, context | {"snapshot": snapshot}


@page("GET", "POST")
def take(request: PageRequest, id: UUID) -> HttpResponse:
    session = access_session(request.member, id, need=Right.WORK)
    if request.method == "GET":
        return render(request, "snapshots/take.html", {"saves_memory": session.saves_memory})
    fields = validated(NewSnapshotSerializer, {"name": request.POST.get("name", "")})
    snapshot = snapshots.take_snapshot(session, **fields)
    if snapshot.has_memory:
        return done("Snapshot taken, of memory and files.")
    return done(f"Snapshot taken, of files only. {snapshot.memory_error or ''}".strip())


@page("GET", "POST")
def rewind(request: PageRequest, id: UUID, snapshot_id: UUID) -> HttpResponse:
    session = access_session(request.member, id, need=Right.WORK)
    snapshot = access_snapshot(request.member, snapshot_id, need=Right.READ)
    if request.method == "GET":
        preview = moments.preview_rewind(session, snapshot)
        context = {
            "session": session,
            "snapshot": snapshot,
            "preview": preview,
            "commands": preview.commands[:_PREVIEWED_ROWS],
            "changes": preview.changes[:_PREVIEWED_ROWS],
        }
        return render(request, "snapshots/rewind.html", context)
    branches.rewind(session, snapshot)
    return done(rewound=True)


@page("POST")
def undo(request: PageRequest, id: UUID, event_id: int) -> HttpResponse:
    """Only the latest rewind: on a page that is out of date, the button must not undo another."""
    session = access_session(request.member, id, need=Right.WORK)
    rewinds = list(events_of(session).filter(kind=EventKind.REWOUND)[:2])
    if not rewinds or rewinds[0].pk != event_id:
        raise NotFound("The session has been rewound again since. Choose from its snapshots.")
    left = snapshots_of(session).filter(trigger=Trigger.REWIND).first()
    if left is None or any(left.created_at < earlier.created_at for earlier in rewinds[1:]):
        raise NotFound("The snapshot from before this rewind has been deleted.")
    branches.rewind(session, left)
    return done(rewound=True)


@page("GET", "POST")
def fork(request: PageRequest, id: UUID, snapshot_id: UUID | None = None) -> HttpResponse:
    session = access_session(request.member, id, need=Right.WORK)
    snapshot = access_snapshot(request.member, snapshot_id, need=Right.READ) if snapshot_id else None
    if request.method == "GET":
        with_memory = snapshot.memory_loads if snapshot else session.keeps_memory_now
        context = {"session": session, "snapshot": snapshot, "with_memory": with_memory}
        return render(request, "snapshots/fork.html", context | {"most": branches.MAX_FORKS})
    given = {"name": request.POST.get("name", ""), "count": request.POST.get("count") or 1}
    forks = branches.fork(request.member, session, snapshot, **validated(ForkSerializer, given))
    if len(forks) > 1:
        return go_to(reverse("snapshots:forks", args=[session.pk]), f"Forked into {len(forks)} sessions.")
    return go_to(reverse("sandboxes:session", args=[forks[0].pk]), "Forked. This is the new session.")


@page("GET", "POST")
def rename(request: PageRequest, id: UUID, snapshot_id: UUID) -> HttpResponse:
    access_session(request.member, id, need=Right.WORK)
    snapshot = access_snapshot(request.member, snapshot_id, need=Right.WORK)
    if request.method == "GET":
        return render(request, "snapshots/rename.html", {"snapshot": snapshot})
    fields = validated(SnapshotNameSerializer, {"name": request.POST.get("name", "")})
    snapshots.rename_snapshot(snapshot, **fields)
    return done()


@page("GET", "POST")
def delete(request: PageRequest, id: UUID, snapshot_id: UUID) -> HttpResponse:
    access_session(request.member, id, need=Right.WORK)
    snapshot = access_snapshot(request.member, snapshot_id, need=Right.WORK)
    if request.method == "GET":
        return render(request, "snapshots/delete.html", {"snapshot": snapshot})
    snapshots.delete_snapshot(snapshot)
    return done("Snapshot deleted.")


@page("GET", "POST")
def history_settings(request: PageRequest, id: UUID) -> HttpResponse:
    session = access_session(request.member, id, need=Right.WORK)
    if request.method == "GET":
        context = {"session": session, "default_interval": settings.SPACE_SNAPSHOT_INTERVAL}
        return render(request, "snapshots/settings.html", context)
    given = {
        "snapshot_interval": request.POST.get("snapshot_interval", "").strip() or None,
        "record_terminals": "record_terminals" in request.POST,
    }
    sessions.update_session(session, **validated(SessionChangesSerializer, given))
    return done("Saved.")
