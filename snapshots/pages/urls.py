from django.urls import path

from snapshots.pages import bisections, changes, commands, diffs, forks, moments, picker, recovery, snapshots

_SESSION = "sessions/<uuid:id>"
_SNAPSHOT = f"{_SESSION}/snapshots/<uuid:snapshot_id>"

app_name = "snapshots"
urlpatterns = [
    path(f"{_SESSION}/changes", changes.change_list, name="changes"),
    path(f"{_SESSION}/fork", snapshots.fork, name="fork"),
    path(f"{_SESSION}/rewinds/<int:event_id>/undo", snapshots.undo, name="undo"),
    path(f"{_SESSION}/snapshots", snapshots.snapshot_list, name="list"),
    path(f"{_SESSION}/snapshots/new", snapshots.take, name="take"),
    path(f"{_SESSION}/snapshots/settings", snapshots.history_settings, name="settings"),
    path(f"{_SESSION}/commands", commands.command_list, name="commands"),
    path(f"{_SESSION}/processes", commands.process_list, name="processes"),
    path(f"{_SESSION}/forks", forks.fork_tree, name="forks"),
    path(f"{_SESSION}/timeline/mark", moments.mark, name="mark"),
    path(_SNAPSHOT, moments.moment, name="moment"),
    path(f"{_SNAPSHOT}/processes", moments.processes, name="moment_processes"),
    path(f"{_SNAPSHOT}/rename", snapshots.rename, name="rename"),
    path(f"{_SNAPSHOT}/files", snapshots.file_browser, name="files"),
    path(f"{_SNAPSHOT}/rewind", snapshots.rewind, name="rewind"),
    path(f"{_SNAPSHOT}/fork", snapshots.fork, name="fork"),
    path(f"{_SNAPSHOT}/delete", snapshots.delete, name="delete"),
    path(f"{_SESSION}/files/history", recovery.history, name="file_history"),
    path(f"{_SNAPSHOT}/restore", recovery.restore, name="restore"),
    path(f"{_SESSION}/bisect", bisections.bisect, name="bisect"),
    path(f"{_SESSION}/bisect/<uuid:bisection_id>", bisections.progress, name="bisection"),
    path(f"{_SESSION}/bisect/<uuid:bisection_id>/cancel", bisections.cancel, name="bisection_cancel"),
    path(f"{_SESSION}/compare", changes.compare, name="compare"),
    path(f"{_SESSION}/compare/inline", changes.inline, name="compare_inline"),
    path(f"{_SESSION}/compare/file", diffs.file_diff, name="compare_file"),
    path(f"{_SESSION}/compare/folded", diffs.folded, name="compare_folded"),
    path(f"{_SESSION}/compare/commands", diffs.commands, name="compare_commands"),
    path(f"{_SESSION}/compare/patch", diffs.patch, name="compare_patch"),
    path(f"{_SESSION}/compare/pick", picker.pick, name="compare_pick"),
]
